"""`vcl table` on a store of 10,000 steps, from a cold start of Python."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.report.sweeps import write_sweep
from vcl.data.catalog import open_dataset
from vcl.driver.planner import Planner
from vcl.methods.registry import Registry
from vcl.protocols.bootstrap import REPLICATES, Measurement, Resampled, SourceGroups, marker_fields
from vcl.store.attempt import Attempt
from vcl.store.ledger import Ledger
from vcl.store.records import Marker
from vcl.store.store import Store

# Filling the store takes far longer than reading it.
pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]

STEPS = 10_000
LIMITS = {"disk": 7.0, "s3": 15.0}
COMMAND = """
import atexit, sys
atexit.register(lambda: print("heavy:", sys.modules.keys() & {"torch", "ray"}, file=sys.stderr))
from vcl.cli.main import main
main()
"""


def fill(store, plan):
    attempts = {step_id: Attempt.new(store, step_id) for step_id in plan.steps}
    digest = SourceGroups(open_dataset(store, "shapes")).digest

    def finish(step):
        attempt, metrics, measured = attempts[step.id], {}, {}
        if step.kind == "evaluate":
            rng = np.random.default_rng(list(step.id.encode()))
            metrics = {"accuracy": rng.normal(70, 2)}
            measured = {
                "accuracy": Measurement(0, np.tile(rng.normal(size=REPLICATES), (2, 1)), 100)
            }
        marker = Marker(
            step_id=step.id,
            kind=step.kind,
            attempt=attempt.name,
            parent=step.parent,
            parent_attempt=step.parent and attempts[step.parent].name,
            metrics=metrics,
            **marker_fields(Resampled(measured, digest)),
            source_hash=plan.methods["p2a"].text_hash,
            code=plan.methods["p2a"].code,
        )
        attempt.finish(marker)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(finish, plan.steps.values()))
    Ledger(store).write_index()


@pytest.mark.parametrize(("medium", "seeds"), [("disk", 1), ("s3", 5)])
def test_the_table_of_ten_thousand_steps(medium, seeds, tmp_path, request, capsys):
    store = Store(request.getfixturevalue("s3_url") if medium == "s3" else tmp_path / "store")
    store.initialise()
    cells = STEPS // 2 // seeds
    grid = {"method.alpha": [at / 100 for at in range(cells // 10)], "method.rank": [*range(1, 11)]}
    sweep = write_sweep(tmp_path, grid, range(seeds), {"method.name": "p2a"})
    plan = Planner(store, Registry()).plan(sweep)
    assert len(plan.steps) == STEPS
    fill(store, plan)

    command = [sys.executable, "-c", COMMAND, "table", sweep, "--store", store.url]
    started = time.perf_counter()
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - started

    with capsys.disabled():
        print(f"\nTable of {STEPS:,} steps, {cells:,} cells, from {medium}: {seconds:.1f} s")
    assert re.search(f"Seeds: n={seeds}.* in every cell", shown.stdout)
    assert "missing" not in shown.stdout
    assert shown.stdout.count("±") >= cells
    assert shown.stderr == "heavy: set()\n"
    assert seconds < LIMITS[medium]
