"""Every use of DeepSpeed's private interfaces. Each has a test that fails when it changes."""

import deepspeed
from torch import Tensor


def skip_shared_memory_extension() -> None:
    """Otherwise the first engine on a CPU spends a minute compiling it, and needs g++."""
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def skip_gradient_exchange(engine: deepspeed.DeepSpeedEngine) -> None:
    """Averaging over one worker changes nothing, and takes a tenth of a short update."""
    engine.enable_backward_allreduce = False


def partition_overlap(parameter: Tensor) -> tuple[slice, slice]:
    """What this worker's ZeRO partition holds of a parameter: the places in each of the two."""
    mapping = parameter._hp_mapping  # type: ignore[attr-defined]
    if mapping is None:
        return slice(0), slice(0)
    own, flat = mapping.lp_fragment_address, mapping.hp_fragment_address
    return slice(own.start, own.start + own.numel), slice(flat.start, flat.start + flat.numel)
