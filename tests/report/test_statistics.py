"""The estimate and the bootstrap, against SciPy and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.report.luck import Videos
from vcl.protocols import bootstrap
from vcl.protocols.bootstrap import Measurement, VideoBootstrap
from vcl.protocols.registry import METRICS, PROTOCOLS
from vcl.report.results.statistics import Estimate, estimate, holm

ACCURACY = METRICS["accuracy"]


def over_seeds(values):
    return estimate([Measurement(value) for value in values], ACCURACY, "seeds")


def variance(measurement):
    return np.mean(measurement.replicates.prod(axis=0))


@settings(max_examples=30)
@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=30, unique=True))
def test_over_seeds_equals_scipy(values):
    found, test = over_seeds(values), stats.ttest_1samp(values, 0)
    assert found.interval == pytest.approx(tuple(test.confidence_interval()))
    assert found.p_value == pytest.approx(test.pvalue)


def test_values_that_do_not_vary_never_make_a_difference_real():
    assert over_seeds([0.1] * 3).p_value is None
    assert over_seeds([0.0] * 3).p_value == 1


def test_holm_steps_down_and_skips_what_was_not_tested():
    adjusted = holm([0.01, None, 0.04, 0.03, 0.005, 0.9])
    assert adjusted == pytest.approx([0.04, None, 0.09, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]


@pytest.mark.parametrize("right", [1, 10, 49])
def test_a_shares_margin_is_the_longer_arm_of_wilsons_interval(right):
    share = right / 50
    margin = 100 * stats.norm.ppf(0.975) * (share * (1 - share) / 50) ** 0.5
    found = Estimate(100 * share, margin, over="videos").as_share()
    wilson = stats.binomtest(right, 50).proportion_ci(method="wilson")
    assert found.margin == pytest.approx(100 * max(share - wilson.low, wilson.high - share))
    assert 0 <= found.interval[0] < found.interval[1] <= 100


@pytest.mark.parametrize("per_source", [1, 5])
def test_the_variance_is_that_of_a_stratified_sample_of_sources(per_source, monkeypatch):
    monkeypatch.setattr(bootstrap, "REPLICATES", 40_000)
    values = np.random.default_rng(0).normal(size=(4, 6, per_source)) + np.arange(4)[:, None, None]
    classes, sources, _ = np.indices(values.shape).reshape(3, -1)
    groups = [f"{label} {source}" for label, source in zip(classes, sources, strict=True)]
    measured = VideoBootstrap(classes, groups).mean(values.ravel())
    expected = (stats.sem(values.mean(axis=2), axis=1) ** 2).sum() / 4**2
    assert variance(measured) == pytest.approx(expected, rel=0.03)
    assert measured.freedom == pytest.approx(4 * 5)


def test_a_source_that_dominates_its_class_counts_in_full(monkeypatch):
    """With sources of unit variance, a weighted mean's variance is the sum of squared weights."""
    monkeypatch.setattr(bootstrap, "REPLICATES", 40_000)
    sizes = np.array([20, 1, 1, 1])
    sources = np.arange(4).repeat(sizes)
    resampled = VideoBootstrap([0] * len(sources), sources.astype(str))
    expected = sum(variance(resampled.mean(1.0 * (sources == source))) for source in range(4))
    assert expected == pytest.approx(((sizes / sizes.sum()) ** 2).sum(), rel=0.01)


@pytest.mark.parametrize(("people", "freedom"), [(25, 24), (4, 3), (3, 2), (1, 0)])
def test_people_who_act_every_class_are_the_sample(people, freedom):
    classes, groups = np.indices((30, people)).reshape(2, -1)
    measured = VideoBootstrap(classes, groups.astype(str)).mean(np.sin(groups * classes))
    assert measured.freedom == pytest.approx(freedom)
    assert (estimate([measured], ACCURACY, None).margin is None) == (people < 4)


@pytest.mark.parametrize(("each", "freedom"), [([9, 9], 18), ([4, 4000], 4), ([2, 2, 2], 2)])
def test_a_mean_over_data_sets_is_as_sure_as_its_groups_allow(each, freedom):
    parts = [Measurement(50, np.ones((2, 128)), groups) for groups in each]
    assert bootstrap.average(parts).freedom == pytest.approx(freedom, rel=0.01)


def test_classes_of_one_source_each_still_get_an_interval():
    measured = VideoBootstrap([*"aabbcc"], [*"xxyyzz"]).mean(np.array([0, 0, 100, 100, 0, 100.0]))
    assert variance(measured) > 15**2


def test_episodes_that_use_every_video_of_a_class_give_no_interval():
    videos = Videos(np.random.default_rng(0), [[1] * 6] * 10)
    evaluation = videos.few_shot(videos.luck(2), 0, seed=0, episodes=100, shots=5)
    measured = PROTOCOLS["few_shot"].resample(evaluation)["accuracy"]
    assert estimate([measured], ACCURACY, None).no_interval == "too few source groups"


def test_each_incremental_metric_has_the_variance_of_its_own_sum(monkeypatch):
    monkeypatch.setattr(bootstrap, "REPLICATES", 40_000)
    videos = Videos(np.random.default_rng(0), [[1] * 40, [1] * 12, [1] * 25])
    evaluation = videos.incremental(videos.luck(4), 0, seed=1)
    table = evaluation.table("videos").partition_by("task", "after_task", as_dict=True)
    right = {key: 100.0 * rows["correct"].to_numpy() for key, rows in table.items()}
    measured = PROTOCOLS["class_incremental"].resample(evaluation)
    by_task = {
        "accuracy": [right[task, 2] / 3 for task in range(3)],
        "forgetting": [(right[task, task] - right[task, 2]) / 2 for task in range(2)],
    }
    for name, parts in by_task.items():
        assert measured[name].value == pytest.approx(sum(map(np.mean, parts)))
        expected = sum(stats.sem(part) ** 2 for part in parts)
        assert variance(measured[name]) == pytest.approx(expected, rel=0.03)


def test_seeds_average_out_only_the_luck_that_they_do_not_share():
    rng = np.random.default_rng(0)
    shared, own = 2 * rng.normal(size=128), 3 * rng.normal(size=(9, 128))
    runs = [Measurement(50, np.tile(shared + luck, (2, 1)), 500) for luck in own]
    assert estimate(runs, ACCURACY, "videos").margin == pytest.approx(2 * 5**0.5, rel=0.1)
    assert estimate(runs, ACCURACY, None, as_if=10**6).margin == pytest.approx(2 * 2, rel=0.1)
