"""One training stage's DeepSpeed engine: every gradient update goes through here."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

import deepspeed
import torch
from torch import Tensor, nn

from vcl.errors import StepError
from vcl.methods.interface import Method, Stage
from vcl.training.optimizer import CompositeOptimizer
from vcl.training.workers import Workers

# Otherwise the first engine on a CPU spends a minute compiling an extension that needs g++.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


@dataclass(frozen=True)
class MicroBatch:
    share: float
    """Its part of the update's episodes or videos, over all workers."""
    seed: int
    load: Callable[[], Any]


class _StageModule(nn.Module):
    """Shows DeepSpeed the stage's parameters, and nothing that is frozen."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.trained = nn.ParameterList(p for each in stage.optimizations for p in each.parameters)
        self._loss = stage.loss

    def forward(self, batch: Any) -> Tensor:
        return self._loss(batch)


class Engine:
    def __init__(self, method: Method[Any], stage: Stage, workers: Workers) -> None:
        self._method, self._stage, self._workers = method, stage, workers
        self._module = _StageModule(stage)
        method.requires_grad_(False)
        self._module.requires_grad_(True)
        self._optimizer = CompositeOptimizer(stage.optimizations)
        workers.ensure_group()
        self._engine, *_ = deepspeed.initialize(
            model=self._module, optimizer=self._optimizer, config=self._config()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._engine.destroy()
        self._module.zero_grad()

    def update(
        self, micro_batches: Sequence[MicroBatch], update: int, updates: int
    ) -> dict[str, float]:
        """Apply one update, and return its scalars."""
        rate = self._optimizer.schedule(update, updates)
        scalars: dict[str, Tensor | float] = defaultdict(float)
        for micro_batch in micro_batches:
            batch = micro_batch.load()
            torch.manual_seed(micro_batch.seed)
            self._method.scalars.clear()
            loss = self._engine(batch)
            self._engine.backward(loss * micro_batch.share)
            for name, value in {"loss": loss.detach(), **self._method.scalars}.items():
                scalars[name] += value.float() * micro_batch.share
        for parameter in self._module.trained:
            # As under ZeRO, a parameter that an update does not use has a zero gradient.
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        values = {name: float(value) for name, value in scalars.items()}
        if not math.isfinite(values["loss"]):
            raise StepError(
                f"The loss became {values['loss']} in stage {self._stage.name}. "
                "Lower train.lr, or set train.precision=fp32."
            )
        self._engine.step()
        return values | {"lr": rate}

    def optimizer_state(self) -> dict[str, Tensor]:
        """Keyed by the parameter's place in the stage."""
        return {
            f"{index}.{name}": value
            for index, parameter in enumerate(self._module.trained)
            for name, value in self._optimizer.state.get(parameter, {}).items()
            if isinstance(value, Tensor)
        }

    def load_optimizer_state(self, state: Mapping[str, Tensor]) -> None:
        nested: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in state.items():
            index, _, name = key.partition(".")
            nested[int(index)][name] = value
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": nested})

    def _config(self) -> dict[str, Any]:
        settings = self._method.context.settings
        dtype = autocast_dtype(settings.train.precision, self._workers.device)
        return {
            # Micro-batches are cut and weighted here, and each `step` ends an update.
            "train_micro_batch_size_per_gpu": 1,
            "managed_gradient_accumulation": False,
            "gradient_clipping": self._stage.clip_norm,
            "zero_allow_untested_optimizer": True,
            "torch_autocast": {"enabled": True, "dtype": dtype} if dtype else {"enabled": False},
        }


def autocast_dtype(precision: str, device: torch.device) -> str | None:
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return {"bf16": "bfloat16", "fp16": "float16"}.get(precision)
