import json
import re

import numpy as np
import pytest
from scipy import stats

from tests.report.sweeps import (
    INCREMENTAL,
    VARIANTS,
    episodes,
    finish,
    finish_all,
    luck,
    plan_sweep,
    random_outcomes,
    runs_of,
    videos,
)
from vcl.errors import InputError
from vcl.planning.stored import store_plan


@pytest.fixture
def compare(vcl, store):
    def run(plan, baseline, *options):
        name = store_plan(store, plan)
        return json.loads(vcl("compare", name, "--baseline", baseline, "--json", *options).stdout)

    return run


def figures(row):
    return row["low"], row["high"], row["p_value"]


def scipys(test):
    return pytest.approx((*test.confidence_interval(), test.pvalue))


def test_differences_are_paired_by_seed_and_corrected(compare, vcl, store):
    plan = plan_sweep(store, {"variant": VARIANTS, "method.alpha": [0, 0.1]}, seeds=range(4))
    frozen, noisy, better = [50.0, 60, 70, 80], [51.0, 58, 71], [55.1, 65, 74.8, 85.2]
    finish_all(store, plan, frozen, luck("all", 1), variant="Frozen")
    finish_all(store, plan, noisy, method_alpha=0)
    finish_all(store, plan, better, luck("all", 1), method_alpha=0.1)

    first, second = compare(plan, "variant=Frozen")

    assert figures(first) == scipys(stats.ttest_rel(noisy, frozen[:3]))
    assert figures(second) == scipys(stats.ttest_rel(better, frozen))
    assert second["p_adjusted"] == pytest.approx(2 * second["p_value"])
    assert [(row["method.alpha"], row["n"], row["verdict"]) for row in (first, second)] == [
        (0, 3, "within noise"),
        (0.1, 4, "better"),
    ]
    text = vcl("compare", store_plan(store, plan), "--baseline", "variant=Frozen").stdout
    assert "Within noise: 1 of 2 tested" in text


@pytest.mark.parametrize(
    ("gains", "error", "verdict", "short_of"),
    [
        ([4.9, 5, 5.1], 1, "better", None),
        ([4.9, 5, 5.1], 3, "within noise", "videos"),
        ([2, 5, 8], 0.1, "within noise", "seeds"),
        ([2, 5, 8], 3, "within noise", "both"),
        ([4.9, 5, 5.1], None, "not tested", "videos"),
    ],
)
def test_a_verdict_needs_seeds_and_videos(compare, vcl, store, gains, error, verdict, short_of):
    plan = plan_sweep(store, {"variant": VARIANTS})
    finish_all(store, plan, [50.0] * 3, error and luck("frozen", error), variant="Frozen")
    finish_all(store, plan, 50 + np.array(gains), error and luck("p2a", error), variant="P2A")
    (row,) = compare(plan, "variant=Frozen")
    assert (row["verdict"], row["short_of"]) == (verdict, short_of)
    if short_of == "seeds":
        # A mean of 5 and a deviation of 3 pass the t-test with 4 seeds, and not with 3.
        assert [5 / 3 * n**0.5 > stats.t.ppf(0.975, n - 1) for n in (3, 4)] == [False, True]
        assert row["seeds_needed"] == 4
        text = vcl("compare", store_plan(store, plan), "--baseline", "variant=Frozen").stdout
        assert "within noise: too few seeds, about 4 would do" in text


@pytest.mark.parametrize(
    ("method", "verdict"), [("p2a", ("not tested", "seeds")), ("zero_shot", ("better", None))]
)
def test_one_seed_decides_only_between_untrained_methods(compare, store, method, verdict):
    plan = plan_sweep(store, {"method.name": [method, "prototype"]}, seeds=[0])
    for run, correct in zip(plan.runs, ([5, 4, 5] * 9, [1, 2, 2] * 9), strict=True):
        finish(store, plan, run, *episodes(correct), **luck(str(run.cell), 2))
    (row,) = compare(plan, "method.name=prototype")
    assert (row["verdict"], row["short_of"]) == verdict


def test_the_wider_interval_stands_beside_the_usual_one_or_in_its_place(vcl, store):
    plan = plan_sweep(store, {"eval.ways": [5]}, base={"method.name": "p2a"})
    finish_all(store, plan, [49.9, 50.0, 50.1], luck("p2a", 2))
    name = store_plan(store, plan)

    def row(*options):
        return json.loads(vcl("table", name, "--format=json", *options).stdout)[0]

    usual, over_videos = row(), row("--over", "videos")
    assert (usual["high"], usual["interval_over"]) == (pytest.approx(50.248, abs=1e-3), "seeds")
    assert usual["wide_high"] == row("--over", "both")["high"] == pytest.approx(54, abs=0.05)
    assert (over_videos["interval_over"], usual["wide_over"]) == ("videos", "seeds and videos")
    assert re.search(r"50\.00 ± 0\.25 \[\d\.\d\d]", vcl("table", name).stdout)
    assert "[" not in vcl("table", name, "--over", "seeds").stdout
    with pytest.raises(InputError, match="cannot be over clips"):
        row("--over", "clips")


def test_each_cell_meets_the_baseline_of_its_own_row(compare, store):
    plan = plan_sweep(store, {"variant": VARIANTS | INCREMENTAL, "eval.ways": [5, 6]}, seeds=[0])
    finish_all(store, plan, [70.0, 60.0, 69.0, 50.0, 1.0, 2.0])
    for baseline in ("variant=Frozen", "method.name=prototype"):
        rows = compare(plan, baseline)
        assert [(row["eval.ways"], row["difference"]) for row in rows] == [(5, 1), (6, 10)]


def test_one_seed_is_paired_by_episode(compare, store):
    plan = plan_sweep(store, {"variant": VARIANTS}, seeds=[0])
    correct = np.random.default_rng(0).integers(0, 6, (2, 100))
    for run, each in zip(plan.runs, correct, strict=True):
        finish(store, plan, run, *episodes(each))
    (row,) = compare(plan, "variant=Frozen")
    assert figures(row) == scipys(stats.ttest_rel(*(20 * correct)))
    assert (row["n"], row["paired_by"]) == (100, "episodes")


@pytest.mark.parametrize(
    ("axis", "values"),
    [("eval.ways", [5, 6]), ("eval.shots", [1, 2]), ("data.name", ["shapes", "shapes-2"])],
)
def test_different_episodes_are_not_paired(compare, store, axis, values):
    plan = plan_sweep(store, {axis: values}, [0], {"method.name": "prototype"})
    finish(store, plan, plan.runs[0], *episodes([1, 2, 1, 2]))
    finish(store, plan, plan.runs[1], *episodes([5, 4, 5, 5]))
    (row,) = compare(plan, f"{axis}={values[0]}")
    assert (row["difference"], *figures(row), row["verdict"]) == (
        65,
        None,
        None,
        None,
        "not tested",
    )


def test_seeds_that_repeat_themselves_fall_back_on_videos(compare, store):
    plan = plan_sweep(store, {"variant": INCREMENTAL})
    rng = np.random.default_rng(0)
    outcomes = {name: random_outcomes(rng, [40, 15]) for name in INCREMENTAL}
    for name in INCREMENTAL:
        for run in runs_of(plan, variant=name):
            metrics, tables = videos(outcomes[name])
            shuffled = tables["videos"].sample(fraction=1, shuffle=True, seed=run.cell)
            finish(store, plan, run, metrics, {"videos": shuffled})

    (row,) = compare(plan, "variant=Means")

    old, new = (
        50.0 * a - 50.0 * b for a, b in zip(*(it[-1] for it in outcomes.values()), strict=True)
    )
    assert figures(row) == scipys(stats.ttest_ind(old, -new, equal_var=False))
    assert (row["n"], row["paired_by"]) == (55, "videos")


def test_different_videos_are_not_paired(compare, store):
    plan, rng = plan_sweep(store, {"variant": INCREMENTAL}, seeds=[0]), np.random.default_rng(0)
    for run, prefix in zip(plan.runs, "ab", strict=True):
        finish(store, plan, run, *videos(random_outcomes(rng, [20, 20]), prefix))
    assert compare(plan, "variant=Means")[0]["verdict"] == "not tested"


def test_less_forgetting_is_better(compare, store):
    plan = plan_sweep(store, {"variant": INCREMENTAL})
    for run, forgetting in zip(plan.runs, [1.0, 2.1, 3.0, 11.0, 12.0, 13.2], strict=True):
        metrics = {"accuracy": 50 + forgetting % 1, "forgetting": forgetting}
        finish(store, plan, run, metrics, **luck(str(run.cell), 1, metrics))
    rows = compare(plan, "variant=Means", "--metric", "accuracy,forgetting")
    assert [row["verdict"] for row in rows] == ["within noise", "better"]


def test_an_unfinished_cell_is_listed(compare, store):
    (row,) = compare(plan_sweep(store, {"variant": VARIANTS}), "variant=P2A")
    assert (row["difference"], row["n"], row["verdict"]) == (None, 0, "no pairs")


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ("Frozen", "should have the form KEY=VALUE"),
        ("varient=Frozen", "no axis or setting varient. Did you mean variant?"),
        ("variant=Frozn", "no cell has it. variant is P2A, Frozen."),
        ("variant=P2A,Frozen", "give one value"),
        ("backbone.name=tiny", "leaves nothing to compare"),
    ],
)
def test_bad_baselines(compare, store, baseline, message):
    with pytest.raises(InputError, match=message):
        compare(plan_sweep(store, {"variant": VARIANTS}), baseline)
