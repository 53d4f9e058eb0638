import os

import pytest

from vcl.allocation import container_cpus, memory_limit
from vcl.tune import machine


@pytest.fixture(autouse=True)
def _on_a_large_node(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(machine, "container_cpus", lambda: 0)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def test_taskset_limits_the_cpus():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert machine.allocated_cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("variables", "cpus", "steps"),
    [
        ({}, 32, None),
        ({"CPUS_PER_TASK": 6, "CPUS_ON_NODE": 8, "MEM_PER_NODE": 8000}, 6, 3),
        ({"CPUS_ON_NODE": 4, "MEM_PER_CPU": 500}, 4, 1),
        ({"GPUS_ON_NODE": 2, "MEM_PER_GPU": 2500}, 32, 2),
    ],
)
def test_slurm_limits_the_cpus_and_the_memory(monkeypatch, variables, cpus, steps):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(32))
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (machine.allocated_cpus(), machine.steps_in_allocated_memory()) == (cpus, steps)


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 0),
        ({"cpu.max": "max 100000\n"}, 0),
        ({"cpu.max": "250000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 0),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, cpus):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert container_cpus(tmp_path) == cpus


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_memory_is_read_if_it_is_less_than_the_machines(tmp_path, name):
    (tmp_path / "memory").mkdir()
    whole = memory_limit(tmp_path)
    for text, limit in {"max\n": whole, f"{2**63 - 4096}\n": whole, "1000000\n": 10**6}.items():
        (tmp_path / name).write_text(text)
        assert memory_limit(tmp_path) == limit


def test_a_cache_in_memory_leaves_room_for_fewer_steps(monkeypatch):
    monkeypatch.setenv("VCL_CACHE", "/dev/shm/never-made")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "5000")
    assert machine.steps_in_allocated_memory() == 1
