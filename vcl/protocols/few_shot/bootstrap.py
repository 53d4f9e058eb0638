"""Resamples the videos of episodes, in their roles as query and as support."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from vcl.data.pools import few_shot_pool
from vcl.protocols.bootstrap import Measurement, signs
from vcl.protocols.spec import EvaluationTables

# Episodes are independent, so they can be resampled in bins, whatever their number.
_EPISODE_BINS = 256


def resample_episodes(
    evaluation: EvaluationTables,
    videos: pl.DataFrame,
    parts: Iterable[tuple[np.ndarray, np.ndarray]],
) -> Measurement:
    """The mean of a value for each query. The episodes come in order, as `places` and `values`.

    `places` is (episodes, ways, shots + queries), as rows of `videos`. `values` is (episodes,
    ways × queries), or, at the price of more noise, (episodes, 1) with each episode's mean.
    """
    step, bootstrap = evaluation.step, evaluation.groups.bootstrap(videos)
    shots = step.settings["eval.shots"]
    # By half of the episodes and by role: each video's sum of values, and its uses.
    by_video, by_bin, count = np.zeros((2, 2, 2, len(videos))), np.zeros((2, _EPISODE_BINS)), 0
    for places, values in parts:
        numbers, means = count + np.arange(len(places)), values.mean(axis=1)
        count += len(places)
        # A query decides its own part of an episode. A support bears on all of it.
        queries = places[:, :, shots:].reshape(len(places), -1), values / values.shape[1]
        supports = places[:, :, :shots].reshape(len(places), -1), means[:, None]
        for role, (members, credit) in enumerate([queries, supports]):
            np.add.at(by_video[:, role, 0], (numbers[:, None] % 2, members), credit)
            np.add.at(by_video[:, role, 1], (numbers[:, None] % 2, members), 1.0)
        np.add.at(by_bin[0], numbers % _EPISODE_BINS, means)
        np.add.at(by_bin[1], numbers % _EPISODE_BINS, 1.0)

    factor, shown = _partner_factor(evaluation, videos, shots)
    halves = factor * [sum(bootstrap.residuals(*role) for role in half) for half in by_video]

    sums, sizes = by_bin
    mean = float(sums.sum() / count)
    # Both rows get the same resampling of episodes, so that their noise counts once.
    bins = signs(f"episodes {step.seed} {number}" for number in range(_EPISODE_BINS))
    replicates = 2 * bootstrap.resample(halves) + (sums - sizes * mean) @ bins
    return Measurement(mean, replicates / count, bootstrap.freedom * shown)


def _partner_factor(
    evaluation: EvaluationTables, videos: pl.DataFrame, shots: int
) -> tuple[np.ndarray, float]:
    """The jackknife's factor for each video, and the share of the classes that have one.

    A video's partners are the rest of its class, which leans the other way and so hides part of its
    effect. A class with no video to spare hides all of it, so the other classes stand in.
    """
    pool = few_shot_pool(evaluation.groups.dataset, evaluation.step.settings["eval.split"])
    others = np.bincount(pool.labels, minlength=len(pool.classes)) - 1
    spare = others - shots
    shown = float(np.mean(spare > 0))
    factors = np.divide(others, spare * shown**0.5, np.zeros(len(spare)), where=spare > 0)
    return factors[videos["class"].cast(pl.Enum(pool.classes)).to_physical()], shown
