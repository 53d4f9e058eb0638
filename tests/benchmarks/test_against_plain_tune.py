"""Short ablations on the same cores: by a plain Tune script, and by `vcl run` from a cold cache."""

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

# At half the paper's frames. It too has one test episode to two of training.
P2A = {
    "method.name": "p2a",
    "backbone.name": "dinov2-small",
    "data.name": "kinetics-sample",
    "data": {"frames": 4, "size": 112, "resize": "squash"},
    "train": {"epochs": 1, "episodes": 20, "queries": 2, "batch_size": 1},
    "eval.episodes": 10,
}
COSTEP = "samples/costep", "method.name=costep", "eval.prompt_samples=1,5", "data.resize=squash"


def assert_faster(imported, folder, monkeypatch, sweep, *overrides, times=2):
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
    assert min(found.values()) >= times, found


def p2a_sweep(folder, frames, ways, alphas):
    tables = {"data.frames": frames, "eval.ways": ways, "method.alpha": alphas}
    cells = {f"{key}={it}": {key: it} for key, values in tables.items() for it in values}
    return write_sweep(folder / "p2a.yaml", P2A, grid={"cell": cells})


def test_p2a_frames_ways_and_alpha(sample_store, tmp_path, monkeypatch):
    sweep = p2a_sweep(tmp_path, frames=[2], ways=[6, 8, 10], alphas=[0, 0.1])
    assert_faster(sample_store, tmp_path, monkeypatch, sweep, "data.size=56")


def test_costep_steps_and_samples(sample_store, tmp_path, monkeypatch):
    short = "data.size=56", "data.frames=1", "train.epochs=2", "method.diffusion_updates=20"
    sweep = *COSTEP, "method.prompt_length=6", "method.unet_width=32", *short
    assert_faster(sample_store, tmp_path, monkeypatch, *sweep, times=1.3)
