"""Whole ablations, by `vcl run` from a cold cache and by a plain Tune script, on the same cores."""

import os
import time
from statistics import fmean

import pytest

import vcl
from tests.benchmarks.plain_tune import run_grid
from tests.command import vcl_command, write_sweep
from vcl.driver.planner import Planner
from vcl.methods.registry import Registry
from vcl.store.ledger import Ledger

pytestmark = pytest.mark.benchmark

CORES = len(os.sched_getaffinity(0))
TRAINING_EPISODES, TEST_EPISODES = 20, 10
P2A = {
    "method.name": "p2a",
    "backbone.name": "dinov2-small",
    "data": {"size": 112, "resize": "squash"},
    "data.name": "kinetics-sample",
    "train": {"epochs": 1, "episodes": TRAINING_EPISODES, "queries": 2, "batch_size": 1},
    "eval.episodes": TEST_EPISODES,
}
TABLES = {
    "data.frames": [1, 2, 4, 8, 12, 16],
    "eval.ways": [5, 6, 7, 8, 9, 10],
    "method.alpha": [0, 0.05, 0.1, 0.25, 0.5, 1, 2],
}


def seconds_to_run(store, *arguments):
    started = time.perf_counter()
    ran = vcl_command("run", *arguments, "--store", store.url)
    assert ran.returncode == 0, ran.stderr
    return time.perf_counter() - started


def step_seconds(store):
    ledger = Ledger(store)
    markers = [state.marker for state in ledger.states(ledger.finished).values()]
    return [sum(it.seconds for it in markers if it.kind == kind) for kind in ("train", "evaluate")]


def test_p2a_frames_ways_and_alpha(sample_store, tmp_path):
    store = sample_store
    cells = {f"{key}={value}": {key: value} for key, values in TABLES.items() for value in values}
    sweep = write_sweep(tmp_path / "p2a.yaml", P2A, grid={"cell": cells})

    # The baseline runs every cell, on fewer episodes. The rest are taken to cost what the last did,
    # and to keep all cores busy.
    cut = ["train.episodes=3", "eval.episodes=2"]
    plan = Planner(store, Registry()).plan(str(sweep), cut)
    wall, trials = run_grid(store, plan, range(len(cells)))
    start_up = wall - sum(sum(it["train"]) + sum(it["test"]) for it in trials) / CORES
    trainings = [TRAINING_EPISODES * fmean(it["train"][1:]) for it in trials]
    test_episode = sum(it["test"][-1] for it in trials)
    distinct = dict(zip((run.train_ids[0] for run in plan.runs), trainings, strict=True))

    def baseline(episodes):
        return start_up + (sum(trainings) + episodes * test_episode) / CORES

    ours = seconds_to_run(store, sweep)
    our_training, our_testing = step_seconds(store)
    # Both runs count against the larger test, which makes its ratio a lower bound.
    ours_large = ours + seconds_to_run(store, sweep, "eval.episodes=2000")

    savings = {
        "shared trainings": sum(trainings) - sum(distinct.values()),
        "faster training": sum(distinct.values()) - our_training,
        "test clips encoded once": TEST_EPISODES * test_episode - our_testing,
    }
    print(
        f"\nP2A, {len(cells)} cells and {len(distinct)} trainings. The baseline ran {wall:.0f} s."
    )
    for episodes, seconds in ((TEST_EPISODES, ours), (2000, ours_large)):
        theirs = baseline(episodes)
        print(
            f"  {episodes} episodes: {seconds:.0f} s against {theirs:.0f}, {theirs / seconds:.2f}×"
        )
    for name, saved in savings.items():
        print(
            f"  {name}: {saved:.0f} core-seconds, {saved / sum(savings.values()):.0%} of the saving"
        )
    print(f"  left: {our_training:.0f} core-seconds of training and {our_testing:.0f} of testing")
    assert baseline(TEST_EPISODES) / ours >= 2


def test_costep_prompt_length_steps_and_samples(sample_store):
    store = sample_store
    overrides = [
        *("method.name=costep", "data.resize=squash", "eval.prompt_samples=1,5"),
        *("train.epochs=4", "method.diffusion_updates=200"),
    ]
    plan = Planner(store, Registry()).plan("samples/costep", overrides)

    # The baseline runs the first and the last cell. Between them they have each axis's two values.
    wall, trials = run_grid(store, plan, [0, len(plan.cells) - 1])
    seconds = [trial["seconds"] for trial in trials]
    theirs = wall - max(seconds) + len(plan.cells) * fmean(seconds) / CORES
    ours = seconds_to_run(store, "samples/costep", *overrides)

    accuracies = vcl.results("samples/costep", *overrides, store=store.url)["accuracy"]
    print(f"\nCoSTEP, {len(plan.cells)} cells. The baseline ran {wall:.0f} s.")
    print(f"  {ours:.0f} s against {theirs:.0f} s, {theirs / ours:.2f}×")
    print(
        "  left: {:.0f} core-seconds of training and {:.0f} of testing".format(*step_seconds(store))
    )
    print(
        f"  accuracy {accuracies.mean():.0f}% against {fmean(it['accuracy'] for it in trials):.0f}%"
    )
    assert theirs / ours >= 1.7
