"""The part of this machine that Slurm or a container gives the process."""

import contextlib
import os
from pathlib import Path

import psutil

SLURM_VARIABLES = tuple(
    f"SLURM_{name}"
    for name in (
        *("CPUS_PER_TASK", "CPUS_ON_NODE", "GPUS_ON_NODE", "JOB_GPUS", "STEP_GPUS"),
        *("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"),
    )
)
"""All that are read here."""
_CGROUP = Path("/sys/fs/cgroup")


def slurm_cpus() -> int:
    """0 outside Slurm, as for the others."""
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def slurm_gpus() -> int:
    """A user's own script may have hidden some of them."""
    if not (_slurm("GPUS_ON_NODE") or os.getenv("SLURM_JOB_GPUS") or os.getenv("SLURM_STEP_GPUS")):
        return 0
    return len(os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))


def slurm_memory() -> int:
    """In bytes."""
    by_cpu = _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    by_gpu = _slurm("MEM_PER_GPU") * _slurm("GPUS_ON_NODE")
    return 2**20 * (_slurm("MEM_PER_NODE") or by_cpu or by_gpu)


def container_cpus(cgroup: Path = _CGROUP) -> int:
    """Its quota, in either version of cgroups. 0 if it has none."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            text = " ".join((cgroup / name).read_text() for name in files)
            quota, period = map(int, text.split())
            return max(1, quota // period) if quota > 0 else 0
    return 0


def memory_limit(cgroup: Path = _CGROUP) -> int:
    """The job's, the container's or the machine's, in bytes."""
    limits = [slurm_memory(), psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int((cgroup / name).read_text()))
    return min(filter(None, limits))


def _slurm(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0
