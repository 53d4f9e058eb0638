"""One training stage's DeepSpeed engine: every gradient update goes through here."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from vcl.devices import autocast_dtype, seed_torch
from vcl.errors import StepError
from vcl.methods.interface import Method, Stage
from vcl.training.deepspeed_internals import (
    clip_with_torch,
    dismantle,
    import_deepspeed,
    skip_gradient_exchange,
)
from vcl.training.optimizer import CompositeOptimizer
from vcl.training.optimizer_state import OptimizerState
from vcl.training.workers import Workers


@dataclass(frozen=True)
class MicroBatch:
    share: float
    """Its part of the update's episodes or videos, over all workers."""
    seed: int
    load: Callable[[], Any]


class _StageModule(nn.Module):
    """Shows DeepSpeed the stage's parameters, and nothing that is frozen."""

    def __init__(self, stage: Stage, trained: Sequence[nn.Parameter]) -> None:
        super().__init__()
        # A ParameterList is slow to go through, which each update does.
        self.trained = list(trained)
        for index, parameter in enumerate(trained):
            self.register_parameter(str(index), parameter)
        self._loss = stage.loss

    def forward(self, batch: Any) -> Tensor:
        return self._loss(batch)

    def anchor(self) -> Tensor:
        """Zero, with a gradient for every parameter."""
        return 0 * torch.stack([parameter.sum() for parameter in self.trained]).sum()


class Engine:
    def __init__(self, method: Method[Any], stage: Stage, workers: Workers) -> None:
        self._method, self._stage, self._workers = method, stage, workers
        settings = method.context.settings
        self._dtype = autocast_dtype(settings.train.precision, workers.device)
        # Under ZeRO, DeepSpeed skips an update that overflows but never lowers the loss scale.
        self._zero_stage = 0 if self._dtype == "float16" else settings.resources.zero_stage
        deepspeed = import_deepspeed()
        if workers.device.type == "cpu" and deepspeed.get_accelerator().device_name() == "cuda":
            raise StepError(
                "The step is to run on the CPU, but DeepSpeed takes any GPU that it sees. "
                "Start vcl, or Ray, with CUDA_VISIBLE_DEVICES set to nothing."
            )
        self._optimizer = CompositeOptimizer(stage.optimizations)
        groups = [list(group["params"]) for group in self._optimizer.param_groups]
        self._module = _StageModule(stage, [parameter for group in groups for parameter in group])
        method.requires_grad_(False)
        self._module.requires_grad_(True)
        workers.ensure_group()
        self._engine, *_ = deepspeed.initialize(
            model=self._module, optimizer=self._optimizer, config=self._config()
        )
        clip_with_torch(self._engine)
        if workers.count == 1 and not self._zero_stage:
            skip_gradient_exchange(self._engine)
        self.optimizer_state = OptimizerState(self._optimizer, groups, workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        dismantle(self._engine)
        self._module.zero_grad()

    def update(
        self, micro_batches: Sequence[MicroBatch], update: int, updates: int
    ) -> dict[str, float]:
        """Apply one update, and return its scalars. Every worker is given all micro-batches."""
        workers, rate = self._workers, self._optimizer.schedule(update, updates)
        scalars: dict[str, Tensor | float] = defaultdict(float)
        for start in range(0, len(micro_batches), workers.count):
            if start + workers.rank < len(micro_batches):
                micro_batch = micro_batches[start + workers.rank]
                for name, value in self._accumulate(micro_batch).items():
                    scalars[name] += value.float() * micro_batch.share
            else:
                # ZeRO 2 exchanges gradients in each backward pass, so all workers make as many.
                self._engine.backward(self._module.anchor())
        values = workers.total_of({name: float(value) for name, value in scalars.items()})
        if not math.isfinite(values["loss"]):
            raise StepError(
                f"The loss became {values['loss']} in stage {self._stage.name}. "
                "Lower train.lr, or set train.precision=fp32."
            )
        if not self._zero_stage:
            for parameter in self._module.trained:
                # As under ZeRO, a parameter that an update does not use has a zero gradient.
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
        self._engine.step()
        return values | {"lr": rate}

    def _accumulate(self, micro_batch: MicroBatch) -> dict[str, Tensor]:
        # ZeRO mixes gradients up unless every worker finishes the same ones in the same order.
        # Autograd runs the oldest operations last, so an anchor made first fixes that order.
        anchor = self._module.anchor() if self._zero_stage else 0
        batch = micro_batch.load()
        seed_torch(micro_batch.seed, self._workers.device)
        self._method.scalars.clear()
        loss = self._engine(batch)
        # DeepSpeed averages over workers, but the shares already add up to one.
        self._engine.backward(anchor + loss * (micro_batch.share * self._workers.count))
        return {"loss": loss.detach(), **self._method.scalars}

    def _config(self) -> dict[str, Any]:
        dtype = self._dtype
        size = sum(parameter.numel() for parameter in self._module.trained)
        return {
            # Micro-batches are cut and weighted here, and each `step` ends an update.
            "train_micro_batch_size_per_gpu": 1,
            "managed_gradient_accumulation": False,
            "gradient_clipping": self._stage.clip_norm,
            # The default bucket takes 2 GB, however little there is to train.
            "zero_optimization": {
                "stage": self._zero_stage,
                "reduce_bucket_size": min(2 * size, 50_000_000),
            },
            "zero_allow_untested_optimizer": True,
            # Its timer waits for the GPU before each micro-batch, so the host cannot run ahead.
            "timers": {"throughput": {"enabled": False}},
            "torch_autocast": {"enabled": True, "dtype": dtype} if dtype else {"enabled": False},
        }
