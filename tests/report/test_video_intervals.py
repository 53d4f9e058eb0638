"""Intervals over test videos, against closed forms and against simulated truth."""

import numpy as np
import pytest
from scipy import stats

from tests.report.luck import TestSet, two_methods
from vcl.protocols import bootstrap
from vcl.protocols.bootstrap import Replicates, VideoBootstrap, marker_fields, recorded_replicates
from vcl.report.results.measurements import Measurement
from vcl.report.results.statistics import LEVEL, estimate_mean
from vcl.report.results.video_intervals import Variances
from vcl.store.records import Marker

PROTOCOLS = ["few_shot", "class_incremental", "cross_dataset"]


@pytest.mark.parametrize("per_source", [1, 5])
def test_the_variance_is_that_of_a_stratified_sample_of_sources(per_source, monkeypatch):
    monkeypatch.setattr(bootstrap, "REPLICATES", 40_000)
    values = np.random.default_rng(0).normal(size=(4, 6, per_source)) + np.arange(4)[:, None, None]
    classes, sources, _ = np.indices(values.shape).reshape(3, -1)
    resampled = VideoBootstrap(classes, [f"{c} {s}" for c, s in zip(classes, sources, strict=True)])
    expected = (stats.sem(values.mean(axis=2), axis=1) ** 2).sum() / 4**2
    assert np.mean(resampled.of_sums(values.ravel() / values.size) ** 2) == pytest.approx(
        expected, rel=0.03
    )
    assert resampled.freedom == pytest.approx(4 * 5)


@pytest.mark.parametrize(("people", "freedom"), [(25, 24), (4, 3), (3, 2), (1, 0)])
def test_people_who_act_every_class_are_the_sample(people, freedom):
    classes, groups = np.indices((30, people)).reshape(2, -1)
    replicates = VideoBootstrap(classes, groups.astype(str)).replicates(np.sin(groups * classes))
    assert replicates.freedom == pytest.approx(freedom)
    assert (Variances.of([Measurement(50, replicates)]) is None) == (people < 4)


def test_classes_of_one_source_each_still_get_an_interval():
    values = np.array([0, 0, 100, 100, 0, 100.0])
    resampled = VideoBootstrap([*"aabbcc"], [*"xxyyzz"])
    assert resampled.of_sums(values / 6).std() > 15


@pytest.mark.parametrize("role", [0, 1], ids=["query", "support"])
def test_each_role_gives_the_spread_of_results_on_other_videos(role):
    rng, results = np.random.default_rng(role), []
    for seed in range(60):
        videos = TestSet(rng)
        luck = np.eye(2)[role][:, None] * videos.luck()
        results.append(videos.few_shot(videos.episodes(1000), *luck, seed))
    errors = [Variances.of([it]).over_videos().error for it in results]
    assert np.mean(errors) == pytest.approx(np.std([it.value for it in results]), rel=0.25)


def test_seeds_average_out_only_the_luck_that_they_do_not_share():
    rng = np.random.default_rng(0)
    shared, own = 2 * rng.normal(size=128), 3 * rng.normal(size=(9, 128))
    runs = [Measurement(50, Replicates(np.tile(shared + it, (2, 1)), 500)) for it in own]
    variances = Variances.of(runs)
    assert (variances.shared, variances.own) == pytest.approx((4, 9), rel=0.2)
    assert variances.over_videos().error == pytest.approx(5**0.5, rel=0.1)
    assert variances.over_both(seeds=10**6).error == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("rows", [1, 2])
def test_a_marker_keeps_the_replicates(rows):
    values = np.random.default_rng(0).normal(size=(rows, 128))[[0, -1]]
    fields = marker_fields({"accuracy": Replicates(values, 12.5)})
    marker = Marker.from_bytes(Marker(step_id="", kind="evaluate", attempt="", **fields).to_bytes())
    kept = recorded_replicates(marker)["accuracy"]
    assert (kept.values, kept.freedom) == (pytest.approx(values, abs=2e-3), 12.5)


def wide(seeds):
    over_seeds = estimate_mean([it.value for it in seeds])
    return Variances.of(seeds).no_narrower_than(over_seeds), over_seeds


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_luck_on_each_video_is_rarely_called_a_difference(protocol, seeds):
    rng, rows = np.random.default_rng(seeds), []
    for _ in range(600):
        first, second = two_methods(protocol, rng, seeds)
        low, high = wide(first)[0].interval
        gaps = wide([ours.minus(theirs) for ours, theirs in zip(first, second, strict=True)])
        rows.append([low < 50 < high, *((it.p_value or 1) < LEVEL for it in gaps)])
    covered, called, by_seeds_alone = np.mean(rows, axis=0)
    print(f"{protocol}, {seeds}: {covered:.1%} covered, {called:.1%} ({by_seeds_alone:.1%}) called")
    assert 0.92 <= covered <= 0.98
    assert called <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_five_points_on_a_thousand_videos_are_found(protocol):
    rng, gains, found = np.random.default_rng(0), [], []
    shape = {"classes": 10, "each": 50 if protocol == "cross_dataset" else 100, "per_source": 1}
    for _ in range(100):
        gain = 0.177 if protocol == "class_incremental" else 0.208
        first, second = two_methods(protocol, rng, 3, gain, **shape)
        gap, _ = wide([ours.minus(theirs) for ours, theirs in zip(second, first, strict=True)])
        gains.append(gap.mean)
        found.append(gap.p_value < LEVEL)
    print(f"{protocol}: a gain of {np.mean(gains):.1f} is found {np.mean(found):.0%} of the time")
    assert np.mean(gains) == pytest.approx(5, abs=0.4)
    assert np.mean(found) > 0.6
