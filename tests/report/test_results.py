import polars as pl
import pytest

import vcl
from tests.report.sweeps import (
    CROSS_DATASET,
    VARIANTS,
    beat,
    build_table,
    fail,
    finish,
    finish_all,
    finish_cross_dataset,
    finish_step,
    plan_sweep,
)
from vcl.planning.plan import Plan
from vcl.planning.stored import store_plan
from vcl.report.results.frames import results_frame
from vcl.report.results.runs import SweepResults


def next_revision(plan):
    return Plan.from_bytes(plan.to_bytes().replace(b'-r1"', b'-r2"'))


def test_a_row_for_each_cell_and_seed_with_its_status(store):
    plan = plan_sweep(store, {"method.name": ["p2a"]}, seeds=range(7))
    done, failed, running, stopped, redone, dead, _ = plan.runs
    finish(store, plan, done, 61.5)
    fail(store, plan, failed.train_ids[0])
    beat(store, plan, running.train_ids[0])
    fail(store, plan, stopped.train_ids[0], status="stopped")
    finish(store, plan, redone, 40.0)
    finish_step(store, plan, redone.train_ids[0], generation=1)
    beat(store, plan, dead.train_ids[0], age=3600)

    frame = results_frame(SweepResults(plan, store))

    assert frame.columns == ["method.name", "seed", "status", "accuracy", "train_id", "eval_id"]
    assert frame.select("status", "accuracy").rows() == [
        ("done", 61.5),
        ("failed", None),
        ("running", None),
        ("stopped", None),
        ("outdated", 40.0),
        ("missing", None),
        ("missing", None),
    ]
    assert frame.row(0)[-2:] == (done.train_ids[0], done.evaluations[0].id)


def test_an_old_revision_opens_as_outdated_under_its_own_ids(store):
    plan = plan_sweep(store, {"method.name": ["p2a"]}, seeds=[0])
    finish(store, plan, plan.runs[0], 50.0)
    row = results_frame(SweepResults(next_revision(plan), store)).row(0)
    assert row[2:] == ("outdated", 50.0, *plan.runs[0].step_ids)


@pytest.mark.parametrize(
    ("axis", "values", "dtype", "expected"),
    [
        ("method.alpha", [0, 0.5], pl.Float64, [0.0, 0.5, None]),
        ("method.rank", [2, 4], pl.Int64, [2, 4, None]),
        ("method.subspace", ["entropy", 8], pl.String, ["entropy", "8", None]),
        ("eval.timing", [False, True], pl.Boolean, [False, True, False, True]),
    ],
)
def test_axes_keep_their_type_and_are_null_where_a_cell_lacks_the_key(
    store, axis, values, dtype, expected
):
    plan = plan_sweep(store, {"variant": VARIANTS, axis: values}, seeds=[0])
    column = results_frame(SweepResults(plan, store))[axis]
    assert (column.dtype, column.to_list()) == (dtype, expected)


def test_an_axis_named_like_a_column_is_kept_apart(store):
    frame = build_table(plan_sweep(store, {"best": VARIANTS}, seeds=[0]), store).frame
    assert frame["grid.best"].to_list() == ["P2A", "Frozen"]


def test_cross_dataset_metrics_come_from_the_matrix(store):
    plan = plan_sweep(store, {"variant": VARIANTS}, seeds=[0], base=CROSS_DATASET)
    correct = {
        "shapes": {0: 5, 1: 4, 2: 2},
        "shapes-2": {None: 1, 0: 3, 1: 5, 2: 4},
        "shapes-3": {None: 2, 0: 0, 1: 1, 2: 5},
        "shapes-4": {0: 1, 1: 1, 2: 3},
    }
    finish_cross_dataset(store, plan, plan.runs[0], lambda name, stage: [correct[name][stage]])
    assert results_frame(SweepResults(plan, store))["status"].to_list() == ["done", "missing"]
    finish_cross_dataset(store, plan, plan.runs[1], lambda name, stage: [4])

    metrics = results_frame(SweepResults(plan, store)).select(
        "accuracy", "backward_transfer", "forward_transfer"
    )

    assert metrics.row(0) == pytest.approx(
        ((40 + 80 + 100 + 60) / 4, (-60 - 20) / 2, (40 - 20) / 2)
    )
    assert metrics.row(1) == pytest.approx(((80 + 20 + 40 + 80) / 4, 0, 0))


def test_the_whole_store_lists_a_shared_run_once_with_every_setting(store):
    first = plan_sweep(store, {"variant": VARIANTS}, seeds=[0])
    second = plan_sweep(store, {"method.alpha": [0.1, 0.5]}, [0], {"method.name": "p2a"})
    store_plan(store, first, "first")
    store_plan(store, second, "second")
    finish_all(store, first, [70.0, 50.0])

    frame = vcl.results(store=store.url)

    assert frame.select("sweeps", "method.name", "method.alpha", "accuracy").rows() == [
        (["first", "second"], "p2a", 0.1, 70.0),
        (["first"], "prototype", None, 50.0),
        (["second"], "p2a", 0.5, None),
    ]
    assert set(frame.columns) >= set(first.cells[0].settings)


def test_the_whole_store_shows_a_run_at_its_newest_revision(store):
    plan = plan_sweep(store, {"method.name": ["p2a"]}, seeds=[0])
    finish_all(store, plan, [70.0])
    assert vcl.results(store=store.url).is_empty()
    store_plan(store, plan, "old")
    store_plan(store, next_revision(plan), "new")
    assert vcl.results(store=store.url).select("status", "accuracy").rows() == [("outdated", 70.0)]
