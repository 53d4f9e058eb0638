"""Two worker processes against one, with dropout on, and micro-batches that do not share evenly."""

import json
import sys
from itertools import product

import psutil
import pytest
import torch

from tests.cells import AUGMENTED, PAPERS, table_of, weights_of
from tests.methods.harness import plan_of, run_here
from vcl.store.attempt import attempts_at
from vcl.store.ledger import read_marker
from vcl.worker.family import end_family, with_descendants

CELLS = PAPERS | {"augmented": AUGMENTED}
ALL = 10**6
# Where each attempt by two workers is cut off. One worker does whatever is then left.
HISTORIES = {"straight": [ALL], "resumed": [5, ALL], "resumed by one": [5], "second": [ALL]}
CASES = [
    case
    for case in product(CELLS, (0, 1, 2), HISTORIES)
    if case[0] == "costep" or case[2] != "second"
]
QUICK = [("p2a", 2, "straight"), ("p2a", 2, "resumed"), ("costep", 0, "resumed by one")]


def cases(every, quick):
    return [pytest.param(*it, marks=() if it in quick else pytest.mark.slow) for it in every]


def settings(method, zero_stage):
    return CELLS[method] | {"resources.zero_stage": zero_stage, "resources.checkpoint_seconds": 0}


@pytest.fixture(scope="module")
def trained(request, new_store, tmp_path_factory):
    """Starting torch takes longer than the trainings, so one pair of processes runs them all."""
    own = [it for it in request.session.items if it.module is request.module]
    needed = CASES if any(it.get_closest_marker("slow") for it in own) else QUICK
    stores, jobs = {case: new_store() for case in needed}, []
    for (method, stage, history), store in stores.items():
        if history == "second":  # It finds its first stages in the store.
            run_here(store, plan_of(store, CELLS[method] | {"method.diffusion_steps": 2}))
        plan = plan_of(store, settings(method, stage))
        step = plan.steps[plan.runs[0].train_ids[0]].model_dump()
        jobs += [(store.url, step, updates) for updates in HISTORIES[history]]
    folder = tmp_path_factory.mktemp("workers")
    (folder / "jobs").write_text(json.dumps(jobs))
    command = [sys.executable, "-m", "tests.training.two_workers", folder / "meet", folder / "jobs"]
    workers = psutil.Popen(command)
    try:
        assert workers.wait(500) == 0
    finally:
        end_family(with_descendants([workers]))
    for method in dict.fromkeys(method for method, *_ in needed):
        stores[method] = new_store()
        run_here(stores[method], plan_of(stores[method], CELLS[method]))
    return stores


@pytest.mark.parametrize(("method", "zero_stage", "history"), cases(CASES, QUICK))
def test_two_workers_have_the_weights_of_one(trained, method, zero_stage, history):
    store, alone = trained[method, zero_stage, history], trained[method]
    plan = plan_of(store, CELLS[method])
    run_here(store, plan)
    [train_id] = plan.runs[0].train_ids
    attempts = attempts_at(store, train_id)
    assert attempts[0].read_provenance().workers == 2
    log = attempts[-1].read_logs()["log.txt"]
    assert ("Resuming" in log) == history.startswith("resumed")
    assert ("taken from another training" in log) == (history == "second")
    assert read_marker(store, train_id).workers == (1 if history == "resumed by one" else 2)
    torch.testing.assert_close(weights_of(store, plan), weights_of(alone, plan), atol=2e-5, rtol=0)
    ours, theirs = (table_of(it, train_id, "curves")["value"].to_list() for it in (store, alone))
    assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize(("method", "zero_stage"), cases(product(CELLS, range(3)), [("p2a", 2)]))
def test_two_workers_resume_to_the_same_bits(trained, method, zero_stage):
    straight, resumed = (trained[method, zero_stage, it] for it in ("straight", "resumed"))
    plan = plan_of(straight, CELLS[method])
    torch.testing.assert_close(
        weights_of(resumed, plan), weights_of(straight, plan), atol=0, rtol=0
    )
