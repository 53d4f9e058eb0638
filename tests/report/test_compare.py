import json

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
    videos,
)
from vcl.errors import InputError
from vcl.planning.stored import store_plan
from vcl.report.results.baselines import default_pairs
from vcl.report.results.runs import SweepResults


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
    plan = plan_sweep(
        store, {"variant": VARIANTS, "method.alpha": [0, 0.1]}, range(4), table={"over": "seeds"}
    )
    frozen, noisy, better = [50.0, 60, 70, 80], [51.0, 58, 71], [55.1, 65, 74.8, 85.2]
    finish_all(store, plan, frozen, variant="Frozen")
    finish_all(store, plan, noisy, method_alpha=0)
    finish_all(store, plan, better, luck("p2a", 9), method_alpha=0.1)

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
        ([4.9, 5, 5.1], None, "not tested", None),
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


def test_each_cell_meets_the_baseline_of_its_own_row(compare, store):
    plan = plan_sweep(store, {"variant": VARIANTS | INCREMENTAL, "eval.ways": [5, 6]}, seeds=[0])
    finish_all(store, plan, [70.0, 60.0, 69.0, 50.0, 1.0, 2.0])
    for baseline in ("variant=Frozen", "method.name=prototype"):
        rows = compare(plan, baseline)
        assert [(row["eval.ways"], row["difference"]) for row in rows] == [(5, 1), (6, 10)]


def test_seeds_that_repeat_themselves_are_paired_by_video(compare, store):
    plan, rng = plan_sweep(store, {"variant": INCREMENTAL}), np.random.default_rng(0)
    ours = random_outcomes(rng, [60, 40])
    theirs = [[answers & (rng.random(len(answers)) < 0.9) for answers in tasks] for tasks in ours]
    for run in plan.runs:
        finish(store, plan, run, *videos([ours, theirs][run.cell]), replicates_from="")

    (row,) = compare(plan, "variant=Means")

    old, new = (50.0 * a - 50.0 * b for a, b in zip(ours[-1], theirs[-1], strict=True))
    low, high = stats.ttest_ind(old, -new, equal_var=False).confidence_interval()
    assert row["difference"] == pytest.approx((low + high) / 2)
    assert row["high"] - row["low"] == pytest.approx(high - low, rel=0.15)
    assert (row["n"], row["paired_by"], row["verdict"]) == (3, "seeds and videos", "better")


@pytest.mark.parametrize(
    ("grid", "pairs"),
    [
        ({"data.frames": [2, 4], "variant": VARIANTS}, [(1, 0), (3, 2)]),
        ({"variant": VARIANTS | INCREMENTAL, "method.alpha": [0, 0.1]}, [(2, 0), (4, 3)]),
        ({"eval.ways": [5, 6], "data.frames": [2, 4]}, [(1, 0), (3, 2)]),
        ({"method.rank": [1, 2], "data.frames": [2, 4]}, [(2, 0), (3, 1)]),
    ],
)
def test_the_reports_own_baseline_matches_on_the_other_axes(store, grid, pairs):
    plan = plan_sweep(store, grid, [0], {} if "variant" in grid else {"method.name": "p2a"})
    assert default_pairs(SweepResults(plan, store)) == pairs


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
