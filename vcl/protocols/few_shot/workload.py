"""An evaluation encodes each video that an episode draws, and then scores the episodes."""

from functools import partial
from typing import Any

import torch

from vcl.config.section import EvaluationOnly, marks
from vcl.methods.interface import FewShotMethod
from vcl.protocols.few_shot.episodes import sample_episodes
from vcl.protocols.few_shot.run import EpisodeScorer, FewShotStep, scored_pool
from vcl.protocols.workload import Sample, Workload

_SAMPLED_EPISODES = 500


def workload(context: FewShotStep, method: FewShotMethod[Any]) -> Workload:
    settings, own, pool = context.settings.eval, context.settings.method, scored_pool(context)
    in_episode = settings.ways * (settings.shots + settings.queries)
    drawn = len(pool.videos) * (1 - (1 - in_episode / len(pool.videos)) ** settings.episodes)
    batch = pool.videos[: settings.batch_size]

    def encode() -> torch.Tensor:
        return method.encode(context.source.clips(batch))

    rows = encode()
    features = rows[torch.arange(len(pool.videos)) % len(rows)]
    names = [pool.texts[label] for label in pool.labels]
    _, places = sample_episodes(
        pool,
        ways=settings.ways,
        shots=settings.shots,
        queries=settings.queries,
        seed=0,
        purpose="evaluate",
        indices=range(min(settings.episodes, _SAMPLED_EPISODES)),
    )
    make_scorer = partial(EpisodeScorer, method, features, names, settings.shots)
    score = partial(make_scorer().scores, places)
    numbers = settings.episodes * (places[0].size + score()[0].numel())
    numbers += settings.save_features * drawn * rows.shape[-1]
    options = repr(own.model_dump(include=set(marks(type(own), EvaluationOnly))))
    samples = [
        Sample(encode, drawn / len(batch), shared_as=options, shared_bytes=drawn * rows[0].nbytes),
        Sample(make_scorer),
        Sample(score, settings.episodes / len(places)),
    ]
    return Workload(samples, drawn, numbers)
