"""Planning 10,000 cells. CPU time is measured, so that a busy machine matters less."""

import time

import pytest

from vcl.driver.planner import Planner
from vcl.driver.queue import count_steps
from vcl.methods.registry import Registry

pytestmark = pytest.mark.benchmark

SWEEPS = {
    "p2a/alpha": ["data.name=hmdb51", "method.rank", "method.alpha", "train.epochs", "train.lr"],
    "costep/prompt-length": [
        *("method.name=costep", "method.prompt_length", "method.diffusion_steps"),
        *("method.memory_per_class", "train.lr"),
    ],
}


def seconds_to_plan(store, sweep, cells):
    """Four axes, whose every cell has a training of its own."""
    fixed, *axes = SWEEPS[sweep]
    overrides = [
        f"{key}={','.join(str(value + 1) for value in range(length))}"
        for key, length in zip(axes, (10, 10, 10, cells // 1000), strict=True)
    ]
    started = time.process_time()
    planner = Planner(store, Registry())
    plan = planner.plan(sweep, [fixed, *overrides, "seeds=0"])
    counts = count_steps([plan], planner)
    seconds = time.process_time() - started
    assert counts["cells"] == counts["train"]["todo"] == counts["evaluate"]["todo"] == cells
    return seconds


@pytest.mark.parametrize("sweep", SWEEPS)
def test_ten_thousand_cells_plan_in_seconds_and_in_linear_time(sweep, store):
    seconds_to_plan(store, sweep, 1000)  # Fills the caches that a process fills once.
    small, large = seconds_to_plan(store, sweep, 1000), seconds_to_plan(store, sweep, 10_000)
    print(f"\n{sweep}: 1,000 cells in {small:.2f} s, and 10,000 in {large:.2f} s")
    assert large < 10
    assert large < 15 * small
