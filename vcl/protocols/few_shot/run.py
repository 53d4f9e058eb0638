"""Episodic training, and evaluation that computes each clip and each support set once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from vcl.config.section import EvaluationOnly, marks
from vcl.data.pools import Pool, few_shot_pool
from vcl.data.video import Video
from vcl.methods.interface import Batch, Episodes, FewShotMethod, Task
from vcl.protocols.context import EvaluationOutput, StepContext, features_table
from vcl.protocols.few_shot.episodes import sample_episodes
from vcl.protocols.few_shot.spec import SPEC, FewShotSettings
from vcl.training.loop import PendingBatch, TaskData

FewShotStep = StepContext[FewShotSettings]

SMOKE_EPISODES = 2
_EPISODES_AT_ONCE = 500
_SETS_AT_ONCE = 256


def prepare_training(context: FewShotStep) -> tuple[FewShotMethod[Any], list[TaskData]]:
    pool = few_shot_pool(context.dataset, "train")
    method = context.build(pool.texts)
    if context.parent_weights:
        context.load_parent(method)

    def batches() -> Iterator[Batch]:
        labels = torch.tensor(pool.labels, device=context.source.device).long()
        indices = torch.arange(len(labels), device=labels.device)
        for part, clips in context.in_batches(method, pool.videos, 16):
            yield Batch(clips, labels[part], indices[part])

    task = Task(0, range(len(pool.classes)), len(pool.videos), batches)
    return method, [TaskData(task, lambda stage: EpisodeSampler(context, method, pool))]


@dataclass(frozen=True)
class EpisodeSampler:
    context: FewShotStep
    method: FewShotMethod[Any]
    pool: Pool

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
        augmentation = self.context.augmentation(episodes.start)

        def load() -> Episodes:
            labels = torch.tensor(classes, device=source.device).long()
            clips = source.clips(videos, augmentation)
            return Episodes(clips, labels, train.shots, train.queries, epoch)

        views = self.method.views()
        return PendingBatch(
            len(episodes), load, lambda: source.prefetch(videos, views, augmentation)
        )


def restore(context: FewShotStep) -> FewShotMethod[Any]:
    method = context.build()
    if context.parent_weights:
        context.load_parent(method)
    return method


def scored_pool(context: FewShotStep) -> Pool:
    return few_shot_pool(context.dataset, context.settings.eval.split)


def infer(method: FewShotMethod[Any], clips: Any) -> None:
    method.queries(method.encode(clips))


def evaluate(context: FewShotStep) -> EvaluationOutput:
    return _score(context, restore(context), next(reversed(context.parent_weights), None))


def validate(context: FewShotStep, method: FewShotMethod[Any]) -> EvaluationOutput:
    return _score(context, method, None)


@torch.no_grad()
def _score(
    context: FewShotStep, method: FewShotMethod[Any], weights: str | None
) -> EvaluationOutput:
    settings, pool = context.settings.eval, scored_pool(context)
    classes, members = sample_episodes(
        pool,
        ways=settings.ways,
        shots=settings.shots,
        queries=settings.queries,
        seed=context.step.seed,
        purpose="evaluate",
        indices=range(SMOKE_EPISODES if context.smoke else settings.episodes),
    )
    needed, places = np.unique(members, return_inverse=True)
    places = places.reshape(members.shape)
    videos = [pool.videos[index] for index in needed]
    features = _encode(context, method, videos, weights)
    names = [pool.texts[label] for label in pool.labels[needed]]
    correct = score_episodes(method, features, names, places, settings.shots)

    asked = places[:, :, settings.shots :].reshape(correct.shape)
    by_video = pl.DataFrame(
        {
            "video": [video.content_hash for video in videos],
            "class": [pool.classes[label] for label in pool.labels[needed]],
            "correct": np.bincount(asked[correct], minlength=len(videos)),
            "total": np.bincount(asked.ravel(), minlength=len(videos)),
        }
    )
    by_episode = pl.DataFrame(
        {"episode": range(len(classes)), "correct": correct.sum(axis=1), "total": correct.shape[1]}
    )
    accuracies = 100 * correct.mean(axis=1)
    scores = EvaluationOutput(
        SPEC.measure(100 * float(correct.mean())),
        {"episodes": by_episode, "videos": by_video},
        float(accuracies.std(ddof=1)) / len(accuracies) ** 0.5 if len(accuracies) > 1 else None,
    )
    if settings.save_features:
        pooled = features.reshape(len(videos), -1, features.shape[-1]).mean(dim=1)
        scores.tables["features"] = features_table(by_video, pooled)
    return scores


def score_episodes(
    method: FewShotMethod[Any],
    features: Tensor,
    names: Sequence[str],
    places: np.ndarray,
    shots: int,
) -> np.ndarray:
    """Whether each query is right: (episodes, ways × queries).

    `places` (episodes, ways, shots + queries) points into `features` and their class `names`.
    """
    ways, asked = places.shape[1], places.shape[2] - shots
    queries = torch.cat([method.queries(part) for part in features.split(_SETS_AT_ONCE)])

    def prototypes_of(sets: np.ndarray) -> Tensor:
        parts = np.split(sets, range(_SETS_AT_ONCE, len(sets), _SETS_AT_ONCE))
        return torch.cat(
            [method.prototypes(features[part], [names[i] for i in part[:, 0]]) for part in parts]
        )

    # With one shot there are no more support sets than clips. With more, they hardly ever recur.
    singles = prototypes_of(np.arange(len(features))[:, None]) if shots == 1 else None
    predictions = []
    for episodes in np.split(places, range(_EPISODES_AT_ONCE, len(places), _EPISODES_AT_ONCE)):
        sets = episodes[:, :, :shots].reshape(-1, shots)
        prototypes = prototypes_of(sets) if singles is None else singles[sets[:, 0]]
        chosen = queries[episodes[:, :, shots:].reshape(len(episodes), -1)]
        scores = method.score(chosen, prototypes.unflatten(0, (len(episodes), ways)))
        predictions.append(scores.argmax(dim=-1).cpu().numpy())
    return np.concatenate(predictions) == np.arange(ways).repeat(asked)


def _encode(
    context: FewShotStep,
    method: FewShotMethod[Any],
    videos: Sequence[Video],
    weights: str | None,
) -> Tensor:
    """Given the path of the method's weights, all evaluations of that training share the result."""
    source, parts, own = context.source, [], context.settings.method
    options = own.model_dump(include=set(marks(type(own), EvaluationOnly)))
    for part, clips in context.in_batches(method, videos, context.settings.eval.batch_size):
        if weights is None:
            parts.append(method.encode(clips))
        else:
            name = f"{weights}/{context.cache_version}/{method.views()}/{options}"
            parts.append(
                source.cached(name, videos[part], lambda it: method.encode(source.clips(it)))
            )
        context.report(0.9 * part.start / len(videos), "encoding")
    return torch.cat(parts)
