"""A run's metrics episode by episode, or video by video: what one seed's intervals rest on.

Every metric is linear in the outcomes, so it splits into one score for each episode or test video.
"""

import io
import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import IO, Literal, Self

import numpy as np
import polars as pl

from vcl.report.results.runs import RunResult, SweepResults, protocol_of
from vcl.report.results.statistics import Estimate, estimate_sum_of_means
from vcl.report.transfer import transfer_metrics
from vcl.store.files import Files

_BATCH = 128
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


def read_scores(sweep: SweepResults, results: Sequence[RunResult]) -> Iterator[dict[str, Scores]]:
    """For each run, the scores of the metrics that have any."""
    for start in range(0, len(results), _BATCH):
        batch = results[start : start + _BATCH]
        paths = [_outcome_files(sweep, result) for result in batch]
        files = _fetch(sweep.store.files, {path for each in paths for path in each})
        episodes = _read_episodes({p: files[p] for p in files if p.endswith("episodes.parquet")})
        for result, keys in zip(batch, paths, strict=True):
            if not all(key in files for key in keys):
                yield {}
            elif keys[0] in episodes:
                scores = _episode_scores(sweep, result, [episodes[key] for key in keys])
                yield _verified(scores, result)
            else:
                yield _verified(_video_scores(pl.read_parquet(files[keys[0]])), result)


def _outcome_files(sweep: SweepResults, result: RunResult) -> list[str]:
    incremental = protocol_of(sweep.plan.cells[result.run.cell]) == "class_incremental"
    name = "videos.parquet" if incremental else "episodes.parquet"
    return [sweep.attempt(marker).path(name) for marker in result.markers]


def _fetch(files: Files, paths: Collection[str]) -> dict[str, bytes]:
    """Those that exist."""

    def read(path: str) -> bytes | None:
        try:
            return files.read(path)
        except FileNotFoundError:
            return None

    with ThreadPoolExecutor(16) as pool:
        contents = map(read, paths) if files.local else pool.map(read, paths)
        return {path: content for path, content in zip(paths, contents, strict=True) if content}


def _read_episodes(files: Mapping[str, bytes]) -> dict[str, np.ndarray]:
    """Each episode's accuracy. Polars reads many small files several times faster in one call."""
    if not files:
        return {}
    sources: list[IO[bytes]] = [io.BytesIO(content) for content in files.values()]
    episodes = pl.read_parquet(sources)
    accuracy = (episodes["correct"] / episodes["total"] * 100).to_numpy()
    starts = (episodes["episode"] == 0).arg_true().to_list()
    return dict(zip(files, np.split(accuracy, starts[1:]), strict=True))


def _verified(scores: dict[str, Scores], result: RunResult) -> dict[str, Scores]:
    """Scores that do not add up to the reported metric would give the interval of another."""
    return {
        name: each
        for name, each in scores.items()
        if name in result.metrics
        and math.isclose(sum(map(np.mean, each.strata)), result.metrics[name], abs_tol=1e-3)
    }


def _episode_scores(
    sweep: SweepResults, result: RunResult, accuracies: list[np.ndarray]
) -> dict[str, Scores]:
    if len(set(map(len, accuracies))) > 1:
        return {}
    run, cell = result.run, sweep.plan.cells[result.run.cell]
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


def _video_scores(videos: pl.DataFrame) -> dict[str, Scores]:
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
