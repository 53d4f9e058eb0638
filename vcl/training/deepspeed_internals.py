"""Every use of DeepSpeed's private interfaces. Each has a test that fails when it changes."""

import contextlib
import sys
from functools import cache
from typing import Any

from torch import Tensor, nn

from vcl.environment import only_libraries


@cache
def import_deepspeed() -> Any:
    """Late, since a step that makes no update can spare the seconds."""
    # It logs to whatever is standard output as it is imported.
    with contextlib.redirect_stdout(sys.stderr), only_libraries():
        import deepspeed

    # Otherwise the first engine on a CPU tries out compilers, and builds an extension for a minute.
    deepspeed.ops.__compatible_ops__ = {}
    return deepspeed


def skip_gradient_exchange(engine: Any) -> None:
    """Averaging over one worker changes nothing, and takes a tenth of a short update."""
    engine.enable_backward_allreduce = False


def clip_with_torch(engine: Any) -> None:
    """Without ZeRO, DeepSpeed's own clipping fails on a scalar parameter, such as a temperature."""
    parameters, limit = [*engine.module.parameters()], engine.gradient_clipping()
    engine.clip_fp32_gradients = lambda: nn.utils.clip_grad_norm_(parameters, limit)


def dismantle(engine: Any) -> None:
    """It refers to itself, so its optimizer and the method would wait for a full collection."""
    engine.destroy()
    vars(engine).clear()
    engine._destroyed = True


def partition_overlap(parameter: Tensor) -> tuple[slice, slice]:
    """What this worker's ZeRO partition holds of a parameter: the places in each of the two."""
    mapping = parameter._hp_mapping  # type: ignore[attr-defined]
    if mapping is None:
        return slice(0), slice(0)
    own, flat = mapping.lp_fragment_address, mapping.hp_fragment_address
    return slice(own.start, own.start + own.numel), slice(flat.start, flat.start + flat.numel)
