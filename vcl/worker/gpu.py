"""The worker's GPU: whether torch can use it, and its memory."""

import contextlib
import ctypes
import gc
import re

import torch

from vcl.backbones.memory_budget import MemoryBudget

NO_MEMORY = re.compile(r"allocate memory|out of memory|_ALLOC_FAILED")
_OLDEST_DRIVERS = {12: 525, 13: 580}
"""By CUDA's major version."""
_WHEELS = "https://pytorch.org/get-started/locally lists them"


def memory_budget(share: float) -> MemoryBudget:
    """The step's share of the card, or what other processes leave if that is less."""
    free, total = torch.cuda.mem_get_info()
    capacity = min(total * min(share, 1), free + torch.cuda.memory_reserved())
    return MemoryBudget(capacity, torch.cuda.memory_allocated)


def free_memory(*, had_method: bool = True) -> None:
    """Give a finished step's memory back, for the next step and for others on the GPU."""
    if torch.cuda.is_initialized():
        # A method may refer to itself, as ZeRO's parameters do, and then waits for the collector.
        # It takes longer than a GPU takes to encode a shard in bf16.
        if had_method:
            gc.collect()
        torch.cuda.empty_cache()


def gpu_problem(card: int | None = None) -> str | None:
    """None if the GPU computes. The text follows the machine's name. `card` becomes current."""
    try:
        if card is not None:
            torch.cuda.set_device(card)
        torch.ones(1, device="cuda").add(1).item()
    # A build of torch without CUDA raises the last two.
    except (RuntimeError, AssertionError, AttributeError) as error:
        return describe_gpu_error(next(iter(str(error).splitlines()), ""))
    return None


def describe_gpu_error(message: str) -> str:
    capability = None
    with contextlib.suppress(RuntimeError, AssertionError):
        capability = torch.cuda.get_device_capability()
    fix = fix_for(torch.version.cuda, driver_cuda(), capability, torch.cuda.get_arch_list())
    return f"cannot use its GPU: {message.rstrip('.')}. {fix}"


def fix_for(
    built_for: str | None,
    driver: tuple[int, int] | None,
    capability: tuple[int, int] | None,
    architectures: list[str],
) -> str:
    """`built_for` and `driver` are versions of CUDA. `architectures` are like `sm_75`."""
    if built_for is None:
        return f"Its torch has no CUDA. Install a CUDA wheel: {_WHEELS}."
    major = int(built_for.partition(".")[0])
    oldest = _OLDEST_DRIVERS.get(major)
    needed = f"NVIDIA driver {oldest} or later" if oldest else f"an NVIDIA driver for CUDA {major}"
    build = f"Its torch is built for CUDA {built_for}"
    if driver is None:
        return f"{build}, and finds no driver. Install {needed}, and check it with nvidia-smi."
    if driver[0] < major:
        return (
            f"{build}, but its driver stops at CUDA {driver[0]}.{driver[1]}. "
            f"Install {needed}, or a torch wheel for CUDA {driver[0]}: {_WHEELS}."
        )
    built = [int(name[3:].rstrip("af")) for name in architectures if name.startswith("sm_")]
    if capability and built and 10 * capability[0] + capability[1] < min(built):
        return (
            f"{build} and compute capability {min(built) / 10} or higher, but the card has "
            f"{capability[0]}.{capability[1]}. "
            f"Install a torch wheel for CUDA {major - 1}: {_WHEELS}."
        )
    return f"{build}: check the card and the driver with nvidia-smi."


def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs. torch tells this only in the text of a warning."""
    version = ctypes.c_int()
    if (driver := _driver()) is None or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


def driver_sees_gpu() -> bool:
    """Whatever torch makes of it."""
    count, driver = ctypes.c_int(), _driver()
    failed = driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
