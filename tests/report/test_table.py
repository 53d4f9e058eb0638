import numpy as np
import pytest

from tests.report.sweeps import (
    INCREMENTAL,
    VARIANTS,
    beat,
    build_table,
    fail,
    finish,
    finish_all,
    finish_step,
    plan_sweep,
)
from vcl.errors import InputError
from vcl.report.tables.text import table_text

QUICK_START = {
    "variant": VARIANTS | INCREMENTAL,
    "method.alpha": [0, 0.1],
    "method.prompt_length": [2, 6],
}


def shown(table):
    sheet = table_text(table)
    rows = [
        [" ".join(filter(None, [it.text, *it.figures, it.detail])) for it in row]
        for row in sheet.rows
    ]
    return [sheet.header, *rows]


def test_the_frame_starts_with_the_axes(store):
    plan = plan_sweep(store, {"method.name": ["p2a"]})
    finish_all(store, plan, values := [61.7, 63.1, 60.2])
    frame = build_table(plan, store).frame
    assert frame.columns[:6] == ["method.name", "metric", "mean", "low", "high", "n"]
    assert frame.select("mean", "n").row(0) == pytest.approx((np.mean(values), 3))


def test_seeds_that_agree_are_explained(store):
    plan = plan_sweep(store, {"method.name": ["prototype"]}, table={"over": "seeds"})
    finish_all(store, plan, [0.1 + 0.2] * 3)
    table = build_table(plan, store)
    assert shown(table)[1] == ["0.30 ± 0.00"]
    assert "all seeds gave the same result" in " ".join(table_text(table).notes)


def test_unfinished_cells_are_visible_and_outdated_runs_never_mix_with_current_ones(store):
    plan = plan_sweep(
        store,
        {"method.rank": [1, 2, 3, 4]},
        [0, 1],
        {"method.name": "p2a"},
        table={"over": "seeds"},
    )
    finish_all(store, plan, [50.0, 90.0, 99.0, 99.0])
    for run in plan.runs[1:4]:
        finish_step(store, plan, run.train_ids[0], generation=1)
    fail(store, plan, plan.runs[4].train_ids[0])
    beat(store, plan, plan.runs[5].train_ids[0])

    table = build_table(plan, store)

    assert [row[1] for row in shown(table)[1:]] == [
        "50.00 (1 outdated)",
        "99.00 ± 0.00 (n=2, outdated)",
        "1 running, 1 failed",
        "missing",
    ]
    assert not table.best
    assert table.warnings[0].startswith("Outdated cells")


def test_an_axis_left_out_of_the_layout_is_shown_and_not_averaged(store):
    grid = {"variant": VARIANTS, "eval.ways": [5, 6], "eval.shots": [1, 2]}
    plan = plan_sweep(store, grid, seeds=[0], table={"rows": "eval.ways", "columns": "variant"})
    finish_all(store, plan, [float(index) for index in range(8)])
    header, *rows = shown(build_table(plan, store))
    assert header == ["eval.ways", "eval.shots", "P2A", "Frozen"]
    assert rows[1] == ["5", "2", "1.00", "5.00"]
    assert shown(build_table(plan, store, rows=["variant", "eval.shots"]))[0] == [
        *("variant", "eval.shots", "eval.ways=5", "eval.ways=6")
    ]


def test_a_cell_without_the_key_is_repeated_along_the_axis(store):
    plan = plan_sweep(store, {"variant": VARIANTS, "method.alpha": [0, 0.1]}, seeds=[0])
    finish_all(store, plan, [1.0, 2.0, 3.0])
    table = build_table(plan, store, rows=["method.alpha"], columns=["variant"])
    assert shown(table)[1:] == [
        ["0", "1.00", "3.00"],
        ["0.1", "2.00", "3.00"],
    ]
    assert table.frame["method.alpha"].to_list() == [0, 0.1, None]


def test_axes_of_different_methods_give_one_row_for_each_cell(store):
    table = build_table(plan_sweep(store, QUICK_START), store)
    assert [row[:3] for row in shown(table)] == [
        ["variant", "method.alpha", "method.prompt_length"],
        ["P2A", "0", "–"],
        ["P2A", "0.1", "–"],
        ["Frozen", "–", "–"],
        ["CoSTEP", "–", "2"],
        ["CoSTEP", "–", "6"],
        ["Means", "–", "–"],
    ]


def test_a_metric_of_another_protocol_is_blank_and_not_missing(store):
    plan = plan_sweep(store, QUICK_START)
    table = build_table(plan, store, metrics=["accuracy", "forgetting"])
    assert [row[-1] for row in shown(table)[1:]] == ["–"] * 3 + ["missing"] * 3


def test_a_table_of_two_protocols_says_which_method_has_which(store):
    plan = plan_sweep(store, {"method.name": ["prototype", "p2a", "nearest_mean"]})
    note = "few_shot (prototype, p2a) and class_incremental (nearest_mean)."
    assert table_text(build_table(plan, store)).notes == [
        f"The cells have different test sets: {note}",
        "In class_incremental, accuracy is a mean over tasks, and not over videos.",
    ]


def test_a_selected_value_is_stated(store):
    plan = plan_sweep(store, {"variant": VARIANTS, "eval.ways": [5, 6]}, where=["eval.ways=6"])
    assert table_text(build_table(plan, store)).notes == ["At eval.ways=6."]


def test_the_best_follows_the_metrics_direction_among_cells_with_the_same_test(store):
    plan = plan_sweep(store, {"variant": INCREMENTAL, "tasks.count": [2, 4]})
    for run in plan.runs:
        value = [80.0, 50.0, 70.0, 60.0][run.cell]
        finish(store, plan, run, {"accuracy": value, "forgetting": value / 10})
    best = build_table(plan, store).frame.filter("best").select("metric", "tasks.count", "variant")
    assert sorted(best.rows()) == [
        ("accuracy", 2, "CoSTEP"),
        ("accuracy", 4, "Means"),
        ("forgetting", 2, "Means"),
        ("forgetting", 4, "CoSTEP"),
    ]


def test_published_figures_stand_only_beside_the_papers_experiment(store):
    when = {"backbone.name": "tiny", "data.name": "shapes", "variant": "P2A", "eval.ways": [5, 6]}
    figures = [{"source": "Table 1", "metric": "accuracy", "when": when, "value": 82.3}]
    grid = {"variant": VARIANTS, "data.name": ["shapes", "shapes-2"], "eval.split": ["test", "val"]}
    plan = plan_sweep(store, grid, published=figures)

    table = build_table(plan, store, published=True)

    assert table.frame["published"].to_list() == [82.3] + [None] * 7
    assert "missing [published 82.3]" in shown(table)[1]
    assert "Table 1" in table_text(table).notes[-1]
    assert "published" not in build_table(plan, store).frame.columns
    elsewhere = plan_sweep(store, grid, where=["data.name=shapes-2"], published=figures)
    assert "No published figure" in build_table(elsewhere, store, published=True).warnings[0]


def test_timings_from_other_hardware_are_neither_pooled_nor_compared(store):
    plan = plan_sweep(store, {"variant": VARIANTS}, base={"eval.timing": True})
    for run in plan.runs:
        fast = run.cell == 1 or run.seed == 2
        metrics = {"accuracy": 50.0, "inference_batch_seconds": 0.25 if fast else 9.0}
        finish(store, plan, run, metrics, hardware="H100" if fast else "T4")
    table = build_table(plan, store)
    assert table.frame.filter(metric="inference_batch_seconds")["mean", "n"].rows() == [
        (0.25, 1),
        (0.25, 3),
    ]
    assert table.frame.filter(metric="accuracy")["n"].to_list() == [3, 3]
    assert table.warnings[0].startswith("Timings of 2 runs are left out")
    assert "hardware" not in str(build_table(plan, store, metrics=["accuracy"]).warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": ["varient"]}, "no axis varient. Did you mean variant?"),
        ({"rows": ["variant"], "columns": ["variant"]}, "variant is named twice"),
        ({"metrics": ["forgetting"]}, "no metric forgetting. Its metrics are: accuracy."),
    ],
)
def test_bad_layouts(store, options, message):
    with pytest.raises(InputError, match=message):
        build_table(plan_sweep(store, {"variant": VARIANTS}), store, **options)
