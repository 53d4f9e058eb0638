import numpy as np
import pytest
from scipy import stats

from tests.report.sweeps import (
    CROSS_DATASET,
    INCREMENTAL,
    VARIANTS,
    beat,
    episodes,
    fail,
    finish,
    finish_all,
    finish_cross_dataset,
    finish_step,
    luck,
    plan_sweep,
    random_outcomes,
    runs_of,
    videos,
)
from vcl.errors import InputError
from vcl.report.tables.table import build_table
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


def by_metric(plan, store):
    return {row["metric"]: row for row in build_table(plan, store).frame.to_dicts()}


def scipy_interval(values):
    return pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_the_interval_over_seeds_is_scipys(store):
    plan = plan_sweep(store, {"method.name": ["p2a"]})
    finish_all(store, plan, values := [61.7, 63.1, 60.2])
    frame = build_table(plan, store).frame
    assert frame.columns[:6] == ["method.name", "metric", "mean", "low", "high", "n"]
    assert frame.select("low", "high").row(0) == scipy_interval(values)
    assert frame.select("mean", "n").row(0) == pytest.approx((np.mean(values), 3))


def test_one_seed_gives_the_interval_over_episodes_and_says_so(store):
    plan = plan_sweep(store, {"method.name": ["p2a"]}, seeds=[0])
    correct = np.random.default_rng(0).integers(0, 6, 200)
    finish(store, plan, plan.runs[0], *episodes(correct))
    table = build_table(plan, store)
    assert table.frame.select("low", "high").row(0) == scipy_interval(20 * correct)
    assert "Seeds: n=1, over episodes in every cell." in table_text(table).notes


def test_one_seed_cells_each_get_their_own_episodes(store):
    plan = plan_sweep(
        store, {"eval.episodes": [*range(10, 150)]}, [0], {"method.name": "prototype"}
    )
    rng = np.random.default_rng(0)
    outcomes = [rng.integers(0, 6, count) for count in plan.axes["eval.episodes"]]
    finish(store, plan, plan.runs[0], 50.0)
    for run, correct in zip(plan.runs[1:], outcomes[1:], strict=True):
        finish(store, plan, run, *episodes(correct))
    intervals = build_table(plan, store).frame.select("low", "high").rows()
    assert intervals == [(None, None), *(scipy_interval(20 * each) for each in outcomes[1:])]


def test_one_seeds_two_intervals_over_videos_are_told_apart(store):
    plan = plan_sweep(store, {"method.name": ["costep"]}, seeds=[0])
    outcomes = random_outcomes(np.random.default_rng(0), sizes=[90, 12])
    finish(store, plan, plan.runs[0], *videos(outcomes), **luck("costep", 9))
    notes = " ".join(table_text(build_table(plan, store)).notes)
    assert "With one seed the 95% interval is over videos" in notes
    assert "In brackets: the wider 95% interval, over source groups." in notes


def test_one_seeds_videos_are_stratified_by_task(store):
    plan = plan_sweep(store, {"method.name": ["costep"]}, seeds=[0])
    outcomes = random_outcomes(np.random.default_rng(0), sizes=[90, 12])
    finish(store, plan, plan.runs[0], *videos(outcomes))
    (learned,), (old, new) = [[100.0 * answers for answers in tasks] for tasks in outcomes]

    rows = by_metric(plan, store)

    def welch(first, second):
        test = stats.ttest_ind(first, -second, equal_var=False)
        return pytest.approx(tuple(test.confidence_interval()))

    intervals = {name: (row["low"], row["high"]) for name, row in rows.items()}
    assert intervals["accuracy"] == welch(old / 2, new / 2)
    assert intervals["forgetting"] == scipy_interval(learned - old)
    assert intervals["average_incremental_accuracy"] == welch(
        (learned + old * 90 / 102) / 2, new * 12 / 102 / 2
    )
    assert rows["accuracy"]["interval_over"] == "videos"


def test_one_seeds_transfer_is_paired_by_episode(store):
    plan = plan_sweep(store, {"method.name": ["p2a"]}, seeds=[0], base=CROSS_DATASET)
    rng = np.random.default_rng(0)
    correct = {(it.dataset, it.stage): rng.integers(0, 6, 50) for it in plan.runs[0].evaluations}
    finish_cross_dataset(store, plan, plan.runs[0], lambda *place: correct[place])
    row = by_metric(plan, store)["backward_transfer"]
    first = correct["shapes", 2] - correct["shapes", 0]
    second = correct["shapes-2", 2] - correct["shapes-2", 1]
    assert (row["low"], row["high"]) == scipy_interval(20 * (first + second) / 2)


@pytest.mark.parametrize(
    "outcome",
    [
        pytest.param(episodes([5, 5, 5]), id="every answer right"),
        pytest.param(episodes([3]), id="one episode"),
    ],
)
def test_no_interval_rather_than_a_wrong_one(store, outcome):
    plan = plan_sweep(store, {"method.name": ["prototype"]}, seeds=[0])
    finish(store, plan, plan.runs[0], *outcome)
    row = by_metric(plan, store)["accuracy"]
    assert (row["low"], row["high"], row["interval_over"], row["n"]) == (None, None, None, 1)


def test_outcomes_that_do_not_add_up_to_the_result_are_named(store):
    plan = plan_sweep(store, {"method.name": ["prototype"]}, seeds=[0])
    finish(store, plan, plan.runs[0], 10.0, episodes([3, 4, 5])[1])
    with pytest.raises(
        InputError, match=r"episodes.parquet gives accuracy 80, but its marker has 10"
    ):
        build_table(plan, store)


def test_seeds_that_agree_are_explained(store):
    plan = plan_sweep(store, {"method.name": ["prototype"]})
    finish_all(store, plan, [0.1 + 0.2] * 3)
    table = build_table(plan, store)
    assert shown(table)[1] == ["0.30 ± 0.00"]
    assert "all seeds gave the same result" in " ".join(table_text(table).notes)


def test_unfinished_cells_are_visible_and_outdated_runs_never_mix_with_current_ones(store):
    plan = plan_sweep(store, {"method.rank": [1, 2, 3, 4]}, [0, 1], {"method.name": "p2a"})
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
        f"The cells have different test sets: {note}"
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


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({}, None),
        ({"commit": "fff0000"}, "mix code revisions: abc1234, fff0000"),
        ({"dirty": True}, "abc1234 with uncommitted changes"),
        ({"source_hash": "other"}, "The source of p2a has changed"),
        ({"hardware": "H100"}, "timings mix hardware, so they cannot be compared: H100, Test CPU"),
    ],
)
def test_warnings(store, fields, warning):
    plan = plan_sweep(store, {"variant": VARIANTS}, seeds=[0], base={"eval.timing": True})
    metrics = {"accuracy": 50.0, "inference_batch_seconds": 0.25}
    finish(store, plan, runs_of(plan, variant="P2A")[0], metrics, **fields)
    finish(store, plan, runs_of(plan, variant="Frozen")[0], metrics)
    warnings = build_table(plan, store).warnings
    assert [warning in each for each in warnings] == ([True] if warning else [])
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
