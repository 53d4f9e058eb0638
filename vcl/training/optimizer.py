"""Several optimizers as one, since a DeepSpeed engine takes just one."""

from collections.abc import Sequence
from typing import Any

import torch

from vcl.methods.interface import Optimization


class CompositeOptimizer(torch.optim.Optimizer):
    def __init__(self, optimizations: Sequence[Optimization]) -> None:
        self._schedules = [each.schedule for each in optimizations]
        self._parts = [each.optimizer(list(each.parameters)) for each in optimizations]
        groups = [
            group | {"part": index, "peak_lr": group["lr"]}
            for index, part in enumerate(self._parts)
            for group in part.param_groups
        ]
        super().__init__(groups, {})

    def schedule(self, update: int, updates: int) -> float:
        """Set the rates for an update, and return the first. There is no state to checkpoint."""
        for group in self.param_groups:
            group["lr"] = group["peak_lr"] * self._schedules[group["part"]](update, updates)
        return self.param_groups[0]["lr"]

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for index, part in enumerate(self._parts):
            # ZeRO swaps the groups and their parameters between calls, so look them up each time.
            part.param_groups = [group for group in self.param_groups if group["part"] == index]
            part.state = self.state
            if part.param_groups:
                part.step()
