"""A step that cannot give a right number fails, and says why."""

import pytest
import torch

import vcl
from tests.cells import INCREMENTAL, P2A
from tests.command import write_sweep
from tests.methods.harness import plan_of, run_here
from tests.plug_ins import write_plug_in
from vcl.driver.planner import Planner
from vcl.driver.queue import missing_steps
from vcl.driver.run import run_in_process
from vcl.errors import StepError
from vcl.methods.registry import Registry
from vcl.store.ledger import Ledger, read_marker
from vcl.worker.failures import failure
from vcl.worker.job import Job, RunContext

CELLS = {
    "few_shot": {"eval.episodes": 5},
    "cross_dataset": {
        "eval.episodes": 5,
        "protocol": "cross_dataset",
        "data.name": None,
        "tasks.sequence": ["shapes"],
    },
    "class_incremental": {key: it for key, it in INCREMENTAL.items() if "train" not in key},
}


def run_scoring(score, protocol, store, tmp_path):
    kind = "class_incremental" if protocol == "class_incremental" else "few_shot"
    code = write_plug_in(tmp_path / "own.py", kind, score=score)
    sweep = write_sweep(tmp_path / "sweep.yaml", CELLS[protocol] | {"method.name": "own"})
    return vcl.run(sweep, store=store.url, code=code, debug=True)


@pytest.mark.parametrize("protocol", CELLS)
@pytest.mark.parametrize(
    "score",
    [
        "scores.index_fill(-1, torch.tensor(1), torch.nan)",
        "scores - torch.inf",
        "scores + torch.inf",
    ],
)
def test_a_score_that_is_no_number_fails_the_step(protocol, score, new_store, tmp_path):
    with pytest.raises(StepError, match=r"The method gave a score of (nan|-?inf)"):
        run_scoring(score, protocol, new_store(), tmp_path)


def test_a_class_may_be_masked_with_minus_infinity(new_store, tmp_path):
    masked = "scores.index_fill(-1, torch.tensor(1), -torch.inf)"
    assert run_scoring(masked, "few_shot", new_store(), tmp_path)["status"][0] == "done"


def test_weights_with_a_zeroed_end_are_not_scored(store):
    first = plan_of(store, P2A)
    run_here(store, first)
    [path] = read_marker(store, train_id := first.runs[0].train_ids[0]).weights
    content = store.files.read(path)
    store.files.write(path, content[: len(content) // 5].ljust(len(content), b"\0"))
    with pytest.raises(vcl.InputError, match=f"{path} is damaged"):
        run_here(store, plan_of(store, P2A | {"eval.episodes": 21}))
    with pytest.raises(vcl.InputError, match=f"{path} is damaged"):
        vcl.load(train_id, store=store.url)


def test_a_step_whose_training_has_no_marker_is_not_scored_untrained(store):
    _, evaluation = missing_steps([plan_of(store, P2A)], Ledger(store))
    run, planner = RunContext(store.url, store.url), Planner(store, Registry())
    with pytest.raises(StepError, match=f"The training {evaluation.step.parent} has no result"):
        run_in_process(run, planner, [evaluation], [])
    assert not store.files.names("done")


@pytest.mark.parametrize(
    ("kind", "settings", "advice"),
    [
        ("train", {"method.rank": 9000, "data.frames": 16}, "method.rank is 9,000, against"),
        ("train", {"train.shots": 9, "train.epochs": 900}, "train.shots is 9, against"),
        ("train", {}, "Lower data.frames, or set resources.activation_checkpointing=true."),
        ("evaluate", {"eval.batch_size": 999, "train.micro_batch": 99}, "eval.batch_size is 999"),
        ("evaluate", {"eval.episodes": 10**6}, "Lower eval.batch_size."),
        ("evaluate", {"train.shots": 5, "eval.batch_size": 64}, "eval.batch_size is 64"),
        (
            "evaluate",
            {"method.name": "ridge", "method.projection": 10_000},
            "method.projection is 10,000, against a default of 0. Lower it, or eval.batch_size.",
        ),
    ],
)
def test_running_out_of_memory_names_the_setting_at_fault(store, kind, settings, advice):
    plan = plan_of(store, {"method.name": "p2a"} | settings)
    step = next(step for step in plan.steps.values() if step.kind == kind)
    job = Job(RunContext(store.url, store.url), step, "attempt")
    assert advice in failure(torch.OutOfMemoryError("CUDA out of memory."), job).cause
