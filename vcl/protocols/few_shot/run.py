"""Episodic training, and evaluation that computes each clip and each support set once."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from vcl.config.section import EvaluationOnly, marks
from vcl.data.pools import Pool, few_shot_pool
from vcl.data.video import Video
from vcl.data.views import Position, scored_positions
from vcl.devices import indices_on
from vcl.features.loader import Upcoming
from vcl.features.node_cache import Feature
from vcl.methods.interface import Batch, Episodes, FewShotMethod, Task
from vcl.protocols.context import EvaluationOutput, StepContext, features_table, highest
from vcl.protocols.few_shot.episodes import sample_episodes, scored_episodes
from vcl.protocols.few_shot.scores import ScoreKeeper
from vcl.protocols.few_shot.spec import SPEC, FewShotSettings
from vcl.seeds import derive_seed
from vcl.training.loop import PendingBatch, TaskData

FewShotStep = StepContext[FewShotSettings]

SMOKE_EPISODES = 2
_SETS_AT_ONCE = 256


def prepare_training(context: FewShotStep) -> tuple[FewShotMethod[Any], list[TaskData]]:
    pool = few_shot_pool(context.dataset, "train")
    method = context.build(pool.texts)
    if context.parent:
        context.load_parent(method)

    members, train = np.arange(len(pool.videos)), context.settings.train
    if context.smoke:
        by_class = (np.flatnonzero(pool.labels == it) for it in range(len(pool.classes)))
        members = np.concatenate([it[: train.shots + train.queries] for it in by_class])

    def batches(size: int = 16) -> Iterator[Batch]:
        on_device = partial(indices_on, context.source.device)
        videos = [pool.videos[it] for it in members.tolist()]
        for part, clips in context.source.in_batches(videos, size):
            yield Batch(clips, on_device(pool.labels[members[part]]), on_device(members[part]))

    task = Task(0, range(len(pool.classes)), len(members), batches)
    return method, [TaskData(task, lambda stage: EpisodeSampler(context, pool))]


@dataclass(frozen=True)
class EpisodeSampler:
    context: FewShotStep
    pool: Pool
    _upcoming: Upcoming = field(default_factory=Upcoming)

    @property
    def updates_per_epoch(self) -> int:
        train = self.context.settings.train
        return -(-train.episodes // train.batch_size)

    def batches(self, update: int) -> Sequence[PendingBatch]:
        train = self.context.settings.train
        epoch, within = divmod(update, self.updates_per_epoch)
        episodes = range(epoch * train.episodes, (epoch + 1) * train.episodes)
        batch = episodes[within * train.batch_size :][: train.batch_size]
        starts = range(0, len(batch), train.micro_batch)
        return [self._pending(batch[start : start + train.micro_batch], epoch) for start in starts]

    def _pending(self, episodes: range, epoch: int) -> PendingBatch:
        source, train = self.context.source, self.context.settings.train
        classes, members = sample_episodes(
            self.pool,
            ways=train.ways,
            shots=train.shots,
            queries=train.queries,
            seed=self.context.step.seed,
            purpose="train",
            indices=episodes,
        )
        videos = [self.pool.videos[index] for index in members.flat]
        clips = source.clips(videos, self.context.augmentation(episodes.start))

        def load() -> Episodes:
            labels, listed = indices_on(source.device, classes), classes.ravel().tolist()
            return Episodes(clips, labels, train.shots, train.queries, epoch, listed)

        return PendingBatch(len(episodes), load, lambda: self._upcoming.add(clips))


def restore(context: FewShotStep) -> FewShotMethod[Any]:
    method = context.build()
    if context.parent:
        context.load_parent(method)
    return method


def scored_pool(context: FewShotStep) -> Pool:
    return few_shot_pool(context.dataset, context.settings.eval.split)


def infer(method: FewShotMethod[Any], clips: Any) -> None:
    method.queries(method.encode(clips))


def evaluate(context: FewShotStep) -> EvaluationOutput:
    weights = context.parent.weights[-1] if context.parent else None
    return EvaluationOutput.of(context, _score(context, restore(context), weights).tables)


def validate(context: FewShotStep, method: FewShotMethod[Any]) -> EvaluationOutput:
    return _score(context, method, None)


@torch.no_grad()
def _score(
    context: FewShotStep, method: FewShotMethod[Any], weights: str | None
) -> EvaluationOutput:
    settings, pool = context.settings.eval, scored_pool(context)
    used = np.zeros(len(pool.videos), bool)
    for members in _test_episodes(context, pool):
        used[members] = True
    place_of, labels = np.cumsum(used) - 1, pool.labels[used]
    videos = list(itertools.compress(pool.videos, used))
    names, positions = [pool.texts[label] for label in labels], scored_positions(settings)
    by_view = [_encode(context, method, videos, weights, position) for position in positions]
    scorers = [EpisodeScorer(method, features, names, settings.shots) for features in by_view]

    right, asked, by_part = np.zeros(len(videos), int), np.zeros(len(videos), int), []
    kept = ScoreKeeper()
    for members in _test_episodes(context, pool):
        places = place_of[members]
        scores = torch.stack([scorer.scores(places) for scorer in scorers]).mean(dim=0)
        correct = highest(scores) == np.arange(settings.ways).repeat(settings.queries)
        kept.add(places, scores.float().cpu().numpy())
        queries = places[:, :, settings.shots :].reshape(correct.shape)
        right += np.bincount(queries[correct], minlength=len(videos))
        asked += np.bincount(queries.ravel(), minlength=len(videos))
        by_part.append(correct.sum(axis=1))
        context.report(0.9 + 0.1 * len(by_part) * len(by_part[0]) / settings.episodes, "scoring")

    counts, total = np.concatenate(by_part), settings.ways * settings.queries
    by_episode = pl.DataFrame({"episode": range(len(counts)), "correct": counts, "total": total})
    by_video = pl.DataFrame(
        {
            "video": [video.content_hash for video in videos],
            "class": [pool.classes[label] for label in labels],
            "correct": right,
            "total": asked,
        }
    )
    output = EvaluationOutput(
        SPEC.measure(100 * float(right.sum() / asked.sum())),
        {"episodes": by_episode, "videos": by_video, "scores": kept.table()},
    )
    if settings.save_features:
        features = torch.stack(by_view, dim=1)
        pooled = features.reshape(len(videos), -1, features.shape[-1]).mean(dim=1)
        output.tables["features"] = features_table(by_video, pooled)
    return output


def _test_episodes(context: FewShotStep, pool: Pool) -> Iterator[np.ndarray]:
    settings = context.settings.eval
    shape = {"ways": settings.ways, "shots": settings.shots, "queries": settings.queries}
    count = SMOKE_EPISODES if context.smoke else settings.episodes
    return scored_episodes(pool, **shape, seed=context.step.seed, count=count)


class EpisodeScorer:
    def __init__(
        self, method: FewShotMethod[Any], features: Tensor, names: Sequence[str], shots: int
    ) -> None:
        """`names` has the class of each of the `features`."""
        self._method, self._features, self._names, self._shots = method, features, names, shots
        self._queries = torch.cat([method.queries(it) for it in features.split(_SETS_AT_ONCE)])
        # With one shot there are no more support sets than clips. With more, they hardly recur.
        self._singles = self._prototypes(np.arange(len(features))[:, None]) if shots == 1 else None

    def scores(self, places: np.ndarray) -> Tensor:
        """(episodes, ways × queries, ways), from (episodes, ways, shots + queries) of features."""
        (episodes, ways, _), shots = places.shape, self._shots
        sets = places[:, :, :shots].reshape(-1, shots)
        prototypes = self._prototypes(sets) if self._singles is None else self._singles[sets[:, 0]]
        queries = self._queries[places[:, :, shots:].reshape(episodes, -1)]
        return self._method.score(queries, prototypes.unflatten(0, (episodes, ways)))

    def _prototypes(self, sets: np.ndarray) -> Tensor:
        parts = np.split(sets, range(_SETS_AT_ONCE, len(sets), _SETS_AT_ONCE))
        return torch.cat(
            [
                self._method.prototypes(self._features[it], [self._names[i] for i in it[:, 0]])
                for it in parts
            ]
        )


def _encode(
    context: FewShotStep,
    method: FewShotMethod[Any],
    videos: Sequence[Video],
    weights: str | None,
    position: Position,
) -> Tensor:
    """Given the path of the method's weights, all evaluations of that training share the result."""
    source, settings, own = context.source, context.settings.eval, context.settings.method
    options = own.model_dump(include=set(marks(type(own), EvaluationOnly)))
    positions = scored_positions(settings)
    views = [view.at(position) for view in method.views()]
    made_by = f"{source.encoder.encoding}/{weights}/{context.cache_version}/{settings.precision}"
    shared = Feature(f"{made_by}/{views}/{options}", torch.float32)
    cache, size = source.features if weights else None, settings.batch_size
    # Evaluations that start together take the batches in different orders, and so share them.
    batches = np.split(np.arange(len(videos)), range(size, len(videos), size))
    shuffled = np.random.default_rng(derive_seed(context.step.id)).permutation(len(batches) - 1)
    order = np.concatenate([*(batches[index] for index in shuffled), batches[-1]])
    videos, parts = [videos[index] for index in order], []
    for part, clips in context.source.in_batches(videos, size, position):
        rows, missing = cache.read(shared, videos[part]) if cache else (None, [])
        if rows is None or missing:
            rows = method.encode(clips)
            if cache:
                on_host = rows.to("cpu", torch.float32, copy=True)
                source.stream.background.submit(cache.write, shared, videos[part], on_host)
        else:
            source.speed.count(len(rows))
        parts.append(rows.to(source.device))
        done = (positions.index(position) + part.start / len(videos)) / len(positions)
        context.report(0.9 * done, "encoding")
    return torch.cat(parts)[np.argsort(order)]
