import os

import pytest

from vcl.tune import machine


@pytest.fixture(autouse=True)
def _on_a_large_node(monkeypatch):
    monkeypatch.setattr(machine, "detected_cpus", lambda: 64)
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


def test_a_cache_in_memory_leaves_room_for_fewer_steps(monkeypatch):
    monkeypatch.setenv("VCL_CACHE", "/dev/shm/never-made")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "5000")
    assert machine.steps_in_allocated_memory() == 1
