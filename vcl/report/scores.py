"""A run's metrics episode by episode, or video by video: what one seed's intervals rest on.

Every metric is linear in the outcomes, so it splits into one score for each episode or test video.
"""

import math
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from vcl.report.runs import RunResult, SweepResults, protocol_of
from vcl.report.statistics import Estimate, estimate_sum_of_means
from vcl.report.transfer import transfer_metrics

_EPISODE_SETTINGS = ("eval.split", "eval.ways", "eval.shots", "eval.queries", "eval.episodes")


@dataclass(frozen=True)
class Scores:
    unit: Literal["episodes", "videos"]
    identity: Hashable
    """Equal for two runs only if they met the same episodes, or the same videos in each task."""
    strata: list[np.ndarray]
    """The metric is the sum of their means. Videos have one for each task."""

    @property
    def count(self) -> int:
        return sum(map(len, self.strata))

    def estimate(self) -> Estimate:
        return estimate_sum_of_means(self.strata)

    def minus(self, other: Self) -> Self:
        pairs = zip(self.strata, other.strata, strict=True)
        return replace(self, strata=[ours - theirs for ours, theirs in pairs])


def read_scores(sweep: SweepResults, results: Sequence[RunResult]) -> list[dict[str, Scores]]:
    """For each run, the scores of the metrics that have any."""
    with ThreadPoolExecutor(2 if sweep.store.files.local else 16) as pool:
        return list(pool.map(lambda result: _read_run(sweep, result), results))


def _read_run(sweep: SweepResults, result: RunResult) -> dict[str, Scores]:
    incremental = protocol_of(sweep.plan.cells[result.run.cell]) == "class_incremental"
    scores = _video_scores(sweep, result) if incremental else _episode_scores(sweep, result)
    # Scores that do not add up to the reported metric would give the interval of something else.
    return {
        name: each
        for name, each in scores.items()
        if name in result.metrics
        and math.isclose(sum(map(np.mean, each.strata)), result.metrics[name], abs_tol=1e-3)
    }


def _episode_scores(sweep: SweepResults, result: RunResult) -> dict[str, Scores]:
    run, cell = result.run, sweep.plan.cells[result.run.cell]
    accuracies = []
    for marker in result.markers:
        episodes = sweep.attempt(marker).read_table("episodes")
        if episodes is None or episodes.is_empty():
            return {}
        accuracy = 100.0 * episodes["correct"].to_numpy() / episodes["total"].to_numpy()
        accuracies.append(accuracy[np.argsort(episodes["episode"].to_numpy(), kind="stable")])
    if len(set(map(len, accuracies))) > 1:
        return {}

    steps = [sweep.plan.steps[evaluation.id] for evaluation in run.evaluations]
    identity = (
        len(accuracies[0]),
        *(
            (step.data_hash, step.seed, *map(step.settings.get, _EPISODE_SETTINGS))
            for step in steps
        ),
    )
    if protocol_of(cell) == "few_shot":
        return {"accuracy": Scores("episodes", identity, accuracies)}
    # Episode i of all evaluations is one draw, which keeps whatever they have in common.
    weights = [transfer_metrics(run, cell, list(unit)) for unit in np.eye(len(accuracies))]
    return {
        name: Scores("episodes", identity, [np.dot([each[name] for each in weights], accuracies)])
        for name in weights[0]
    }


def _video_scores(sweep: SweepResults, result: RunResult) -> dict[str, Scores]:
    videos = sweep.attempt(result.markers[-1]).read_table("videos")
    if videos is None or videos.is_empty():
        return {}
    after, task = pl.col("after_task"), pl.col("task")
    tasks = videos["after_task"].n_unique()
    just_learned, final = (after == task).cast(pl.Int8), (after == after.max()).cast(pl.Int8)
    weights = {
        "accuracy": final / tasks,
        "forgetting": (just_learned - final) / max(tasks - 1, 1),
        "average_incremental_accuracy": pl.len().over(after, task) / pl.len().over(after) / tasks,
    }
    unit = ["task", "video", "class", "copy"]
    scores = (
        videos.lazy()
        .with_columns(
            # Identical files share a hash.
            copy=pl.int_range(pl.len()).over(after, task, "video", "class"),
            **{name: weight * pl.col("correct") * 100.0 for name, weight in weights.items()},
        )
        .group_by(unit)
        .agg(pl.col(list(weights)).sum())
        .sort(unit)
        .collect()
    )
    identity = scores.select(unit).hash_rows().to_numpy().tobytes()
    starts = np.flatnonzero(np.diff(scores["task"].to_numpy())) + 1
    return {
        name: Scores("videos", identity, np.split(scores[name].to_numpy(), starts))
        for name in weights
    }
