"""Intervals and tests against simulated truth. `pytest -m slow -s` prints the figures."""

import json

import numpy as np
import pytest

from tests.report.luck import group_sizes, two_methods
from vcl.data.importers.file_names import source_group
from vcl.protocols.registry import METRICS
from vcl.report.results.measurements import paired_differences
from vcl.report.results.statistics import LEVEL, estimate
from vcl.report.results.summary import Summary

PROTOCOLS = ["few_shot", "class_incremental", "cross_dataset"]
GROUPS = {
    "equal": [[4] * 6] * 9,
    "unequal": [[20, 1, 1, 1]] * 9,
    "few videos": [[1] * 11] * 9,
    "few sources": [[5] * 3] * 9,
}


@pytest.fixture
def sizes(request, protocol, groups):
    """Of the source groups of each class, in each of two data sets."""
    if groups != "jhmdb":
        return [GROUPS[groups]] * 2
    samples = request.getfixturevalue("samples")
    subset = "test" if protocol == "class_incremental" else "*"
    clips = (samples / "jhmdb").glob(f"{subset}/*/*.mp4")
    by_class = group_sizes((clip.parent.name, source_group(clip.name)) for clip in clips)
    if protocol == "class_incremental":
        return [[*by_class.values()]]
    splits = json.loads((samples / "jhmdb-classes.json").read_text())
    return [[by_class[name] for name in splits[split]] for split in ("test", "val")]


def simulate(protocol, sizes, seeds, count, **options):
    """By metric: how often the truth is covered, how often a difference is called, and its mean."""
    rng = np.random.default_rng(0)
    worlds = [two_methods(protocol, rng, sizes, seeds, **options) for _ in range(count)]
    rates = {}
    for name in worlds[0][0][0]:
        metric = METRICS[name]
        pairs = [[dict(enumerate(run[name] for run in runs)) for runs in pair] for pair in worlds]
        cells = [[Summary.of({}, seeds, metric, None) for seeds in pair] for pair in pairs]
        figures = np.array([[(cell.mean, *cell.interval) for cell in pair] for pair in cells])
        means, lows, highs = figures.T
        truths = means.mean(axis=1, keepdims=True)
        gaps = [estimate(paired_differences(*pair), metric, None) for pair in pairs]
        covered = np.mean((lows <= truths) & (truths <= highs))
        called, gain = np.mean([(gap.p_value < LEVEL, gap.mean) for gap in gaps], axis=0)
        print(f"{name} {means.mean():.1f}: {covered:.1%} covered, {called:.1%} called, {gain:+.1f}")
        rates[name] = covered, called, gain
    return rates


@pytest.mark.parametrize(
    ("protocol", "groups", "count", "options"),
    [
        ("class_incremental", "unequal", 100, {}),
        ("few_shot", "few videos", 40, {"shots": 5, "episodes": 1000}),
        ("cross_dataset", "jhmdb", 20, {"episodes": 500}),
    ],
)
def test_a_few_simulations_show_no_gross_error(protocol, sizes, count, options):
    covered, called, _ = simulate(protocol, sizes, 1, count, **options)["accuracy"]
    assert covered >= 0.9
    assert called <= 0.1


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("groups", ["equal", "unequal", "jhmdb"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_intervals_cover_the_truth_and_luck_is_rarely_a_difference(protocol, sizes, seeds):
    rates = simulate(protocol, sizes, seeds, 1000)
    assert rates["accuracy"][0] <= 0.99
    for covered, called, _ in rates.values():
        assert covered >= 0.93
        assert called <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "groups", "options", "least"),
    [
        ("class_incremental", "jhmdb", {"skills": (1, 1)}, 0.93),
        ("few_shot", "jhmdb", {"skills": (1.2, 1.2)}, 0.93),
        ("few_shot", "jhmdb", {"has_scores": False}, 0.93),
        ("few_shot", "jhmdb", {"episodes": 100}, 0.93),
        ("few_shot", "few videos", {"shots": 5}, 0.93),
        ("few_shot", "jhmdb", {"same_source": 1.5}, 0.93),
        ("few_shot", "unequal", {"same_source": 1.5}, 0.93),
        # The known shortfall, which docs/results.md states.
        ("few_shot", "few sources", {"same_source": 1.5}, 0.87),
    ],
    ids=str,
)
def test_harder_cases(protocol, sizes, options, least):
    assert simulate(protocol, sizes, 1, 1000, **options)["accuracy"][0] >= least


@pytest.mark.parametrize(
    ("protocol", "count"),
    [
        *zip(PROTOCOLS, [3, 20, 1], strict=True),
        *(pytest.param(protocol, 200, marks=pytest.mark.slow) for protocol in PROTOCOLS),
    ],
)
def test_five_points_on_a_thousand_videos_are_found(protocol, count):
    each = 50 if protocol == "cross_dataset" else 100
    skill = 0.155 if protocol == "class_incremental" else 0.21
    rates = simulate(protocol, [[[1] * each] * 10] * 2, 3, count, skills=(skill, 0))
    _, found, gain = rates["accuracy"]
    assert gain == pytest.approx(5, abs=4 / count**0.5)
    assert found > 0.6
