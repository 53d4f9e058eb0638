"""Whole ablations on the same cores: by a plain Tune script, and by `vcl run` from a cold cache."""

import shutil
import time
from statistics import fmean

import pytest

import vcl
from tests.benchmarks.conftest import PRECISIONS
from tests.benchmarks.plain_tune import run_grid
from tests.command import vcl_command, write_sweep
from vcl.driver.planner import Planner
from vcl.methods.registry import Registry
from vcl.store.ledger import Ledger
from vcl.store.store import Store

pytestmark = pytest.mark.benchmark

# The paper's three tables have 19 cells and 12 trainings, and these have 8 and 5, at half its
# frames. It too has one test episode to two of training.
P2A = {
    "method.name": "p2a",
    "backbone.name": "dinov2-small",
    "data.name": "kinetics-sample",
    "data": {"frames": 4, "size": 112, "resize": "squash"},
    "train": {"epochs": 1, "episodes": 20, "queries": 2, "batch_size": 1},
    "eval.episodes": 10,
}
P2A_TABLES = {"data.frames": [2, 6], "eval.ways": [6, 8, 10], "method.alpha": [0, 0.1, 1]}
COSTEP = [
    *("samples/costep", "method.name=costep", "method.prompt_length=6", "eval.prompt_samples=1,5"),
    *("data.resize=squash", "data.frames=2", "train.epochs=2", "method.diffusion_updates=30"),
]
LEAST_SPEED_UP = {"fp32": 1.5, "bf16": 2.0}


def assert_faster(imported, folder, monkeypatch, sweep, *overrides):
    """Than the fp32 script, at each of vcl's precisions."""
    plan = Planner(imported, Registry()).plan(str(sweep), overrides)
    theirs, trials = run_grid(imported, plan)
    accuracy = fmean(trial["accuracy"] for trial in trials)
    print(f"\n{len(trials)} cells. The script takes {theirs:.0f} s, and scores {accuracy:.1f}.")
    found = {}
    for precision in PRECISIONS:
        monkeypatch.setenv("VCL_CACHE", str(folder / precision / "cache"))
        store = Store(str(shutil.copytree(imported.url, folder / precision / "store")))
        precisions = f"train.precision={precision}", f"eval.precision={precision}"
        arguments = (sweep, *overrides, *precisions)
        started = time.perf_counter()
        ran = vcl_command("run", *arguments, "--store", store.url)
        ours = time.perf_counter() - started
        assert ran.returncode == 0, ran.stderr
        found[precision] = theirs / ours
        accuracy = vcl.results(*arguments, store=store.url)["accuracy"].mean()
        print(f"  {precision}: {ours:.0f} s, {theirs / ours:.2f}×, and scores {accuracy:.1f}.")
        ledger = Ledger(store)
        markers = [state.marker for state in ledger.states(ledger.finished).values()]
        for kind in ("train", "evaluate"):
            seconds = [it.seconds for it in markers if it.kind == kind]
            print(f"    {len(seconds)} steps {kind} for {sum(seconds):.0f} core-seconds")
    assert all(ratio >= LEAST_SPEED_UP[precision] for precision, ratio in found.items()), found


def test_p2a_frames_ways_and_alpha(sample_store, tmp_path, monkeypatch):
    cells = {f"{key}={it}": {key: it} for key, values in P2A_TABLES.items() for it in values}
    sweep = write_sweep(tmp_path / "p2a.yaml", P2A, grid={"cell": cells})
    assert_faster(sample_store, tmp_path, monkeypatch, sweep)


def test_costep_steps_and_samples(sample_store, tmp_path, monkeypatch):
    assert_faster(sample_store, tmp_path, monkeypatch, *COSTEP)
