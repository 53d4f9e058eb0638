"""Real plans and real records, with outcomes that the test chooses in place of a model's."""

import time
import uuid
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from vcl.data.catalog import open_dataset
from vcl.driver.planner import Planner
from vcl.methods.registry import Registry
from vcl.protocols.bootstrap import Measurement, Resampled, SourceGroups, marker_fields, signs
from vcl.report.results.runs import SweepResults
from vcl.report.tables.table import tabulate
from vcl.store.attempt import Attempt
from vcl.store.ledger import read_marker
from vcl.store.records import Heartbeat, Marker, Provenance

BASE = {"backbone.name": "tiny"}
VARIANTS = {"P2A": {"method.name": "p2a"}, "Frozen": {"method.name": "prototype"}}
INCREMENTAL = {"CoSTEP": {"method.name": "costep"}, "Means": {"method.name": "nearest_mean"}}
CROSS_DATASET = {
    "protocol": "cross_dataset",
    "tasks.sequence": ["shapes", "shapes-2", "shapes-3"],
    "tasks.held_out": ["shapes-4"],
}


def write_sweep(folder, grid, seeds=(0, 1, 2), base=None, **blocks):
    path = Path(folder) / f"sweep-{uuid.uuid4().hex[:6]}.yaml"
    sweep = {"base": BASE | (base or {}), "grid": grid, "seeds": list(seeds), **blocks}
    path.write_text(yaml.safe_dump(sweep, sort_keys=False))
    return str(path)


def plan_sweep(store, grid, seeds=(0, 1, 2), base=None, where=(), **blocks):
    path = write_sweep(Path(store.url).parent, grid, seeds, base, **blocks)
    return Planner(store, Registry()).plan(path, where=where)


def build_table(plan, store, **options):
    return tabulate(SweepResults(plan, store), **options)


def runs_of(plan, **axes):
    """`eval_ways=5` stands for the axis `eval.ways`."""
    wanted = {name.replace("_", ".", 1): value for name, value in axes.items()}
    return [run for run in plan.runs if wanted.items() <= plan.cells[run.cell].axes.items()]


def start(store, plan, step_id):
    attempt = Attempt.new(store, step_id)
    attempt.write_provenance(
        Provenance(
            step=plan.steps[step_id],
            attempt=attempt.name,
            generation=0,
            parent_attempt=None,
            started=time.time(),
            commit="abc1234",
            dirty=False,
            source_hash=plan.methods[plan.steps[step_id].method].text_hash,
            versions={"torch": "2.14.1"},
            hardware="Test CPU",
            host="node-1",
            workers=1,
            gpus=0,
            cpus=2,
        )
    )
    return attempt


def finish_step(store, plan, step_id, metrics=None, tables=None, **fields):
    step = plan.steps[step_id]
    parent = read_marker(store, step.parent) if step.parent else None
    attempt = start(store, plan, step_id)
    for name, frame in (tables or {}).items():
        attempt.write_table(name, frame)
    marker = {
        "step_id": step_id,
        "kind": step.kind,
        "attempt": attempt.name,
        "parent": step.parent,
        "parent_attempt": parent and parent.attempt,
        "metrics": metrics or {},
        "commit": "abc1234",
        "source_hash": plan.methods[step.method].text_hash,
        "hardware": "Test CPU",
        "seconds": 60.0,
        "finished": time.time(),
    }
    if step.kind == "evaluate":
        # A table then takes the marker at its word, whatever the files hold.
        marker["replicates_from"] = SourceGroups(open_dataset(store, step.dataset)).digest
    attempt.finish(Marker(**marker | fields))
    return attempt


def train(store, plan, run, tables=None, **fields):
    for step_id in run.train_ids:
        if not read_marker(store, step_id):
            finish_step(store, plan, step_id, tables=tables, **fields)


def finish(store, plan, run, metrics, tables=None, **fields):
    """`metrics` may be just the accuracy."""
    train(store, plan, run, **fields)
    metrics = metrics if isinstance(metrics, dict) else {"accuracy": metrics}
    if tables is None and plan.cells[run.cell].protocol.outcome_table == "episodes":
        tables = episodes([metrics["accuracy"]], total=100)[1]
    tables = tables or videos([[[True]], [[True], [True]]])[1]
    return finish_step(store, plan, run.evaluations[-1].id, metrics, tables, **fields)


def finish_all(store, plan, accuracies, fields=None, **axes):
    for run, accuracy in zip(runs_of(plan, **axes), accuracies, strict=False):
        finish(store, plan, run, accuracy, **fields or {})


def fail(store, plan, step_id, cause="Out of memory.", **fields):
    attempt = start(store, plan, step_id)
    attempt.fail(cause, **fields)
    return attempt


def beat(store, plan, step_id, age=0.0, **fields):
    attempt = start(store, plan, step_id)
    attempt.beat(Heartbeat(step_id=step_id, attempt=attempt.name, time=time.time() - age, **fields))
    return attempt


def episodes(correct, total=5):
    """The metrics and tables of a few-shot evaluation."""
    frame = pl.DataFrame({"episode": np.arange(len(correct)), "correct": correct, "total": total})
    return {"accuracy": 100 * float(np.mean(correct)) / total}, {"episodes": frame}


def random_outcomes(rng, sizes, chance=0.7):
    """`outcomes[i][j]` says which of task j's videos were right after task i."""
    return [[rng.random(size) < chance for size in sizes[: i + 1]] for i in range(len(sizes))]


def videos(outcomes, prefix="video"):
    """The metrics and tables of a class-incremental evaluation."""
    rows = [
        (after, task, f"{prefix}-{task}-{index}", f"class-{task}", f"class-{task}", bool(correct))
        for after, tasks in enumerate(outcomes)
        for task, answers in enumerate(tasks)
        for index, correct in enumerate(answers)
    ]
    columns = ["after_task", "task", "video", "class", "predicted", "correct"]
    matrix = [[100 * float(np.mean(answers)) for answers in tasks] for tasks in outcomes]
    # By the papers' equations, and not by the product's formulas.
    metrics = {
        "accuracy": np.mean(matrix[-1]),
        "forgetting": np.mean([row[-1] - matrix[-1][i] for i, row in enumerate(matrix[:-1])]),
        "average_incremental_accuracy": np.mean(
            [100 * np.concatenate(it).mean() for it in outcomes]
        ),
    }
    return metrics, {"videos": pl.DataFrame(rows, columns, orient="row")}


def finish_cross_dataset(store, plan, run, correct, **fields):
    """`correct(dataset, stage)` gives an evaluation's right answers in each episode."""
    train(store, plan, run)
    for each in run.evaluations:
        if not read_marker(store, each.id):
            finish_step(
                store, plan, each.id, *episodes(correct(each.dataset, each.stage)), **fields
            )


def curves(losses, task=0, stage="main"):
    frame = {"task": task, "stage": stage, "update": np.arange(len(losses)), "name": "loss"}
    return {"curves": pl.DataFrame(frame | {"value": np.asarray(losses, dtype=float)})}


def features(rng, classes, each=10):
    labels = np.repeat(np.arange(len(classes)), each)
    vectors = rng.normal(size=(len(classes), 16))[labels] + 0.3 * rng.normal(size=(len(labels), 16))
    columns = {
        "video": [f"video-{index}" for index in range(len(labels))],
        "class": [classes[label] for label in labels],
        "feature": vectors.astype(np.float32),
    }
    return {"features": pl.DataFrame(columns)}


def fill(store, plan, rng, runs=None, **fields):
    """Finish runs with random outcomes, and with every table that their steps would write."""
    for run in runs or plan.runs:
        settings, chance = plan.cells[run.cell].settings, 0.55 + 0.05 * (run.cell % 7)
        losses = np.exp(-np.arange(60) * chance / 20) + 0.05 * rng.random(60)
        train(store, plan, run, curves(losses))
        if settings["protocol"] == "cross_dataset":
            finish_cross_dataset(
                store, plan, run, lambda *_, p=chance: rng.binomial(5, p, 40), **fields
            )
            continue
        if settings["protocol"] == "few_shot":
            metrics, tables = episodes(rng.binomial(5, chance, 40))
        else:
            metrics, tables = videos(random_outcomes(rng, [20] * settings["tasks.count"], chance))
        if settings["eval.save_features"]:
            tables |= features(rng, [f"action {index}" for index in range(10)])
        finish(store, plan, run, metrics, tables, **fields)


def luck(name, error, metrics=("accuracy",)):
    """A marker's fields for a bootstrap with this standard error. Runs of one `name` share it."""
    measurement = Measurement(0, np.tile(error * signs([name])[0], (2, 1)), freedom=200)
    fields = marker_fields(Resampled(dict.fromkeys(metrics, measurement)))
    return {"replicates": fields["replicates"], "freedom": fields["freedom"]}
