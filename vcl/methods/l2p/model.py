"""L2P: each video picks prompts from a shared pool, by how near their keys are to its feature."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam

from vcl.methods.incremental.classifier import Classifier, cosines, loss_among
from vcl.methods.incremental.frames import encode_frames, patch_tokens, start_prompt
from vcl.methods.incremental.memory import VideoMemory
from vcl.methods.interface import (
    Batch,
    Clips,
    Context,
    IncrementalMethod,
    Optimization,
    Prediction,
    Stage,
    Task,
)
from vcl.methods.l2p.settings import L2PSettings


class L2P(IncrementalMethod[L2PSettings]):
    def __init__(self, context: Context[L2PSettings]) -> None:
        super().__init__(context)
        settings, tower = self.settings, self.backbone.image
        size, length = settings.pool_size, settings.pool_prompt_length
        self.pool = nn.Parameter(torch.zeros(size, length, tower.width))
        self.keys = nn.Parameter(F.normalize(torch.randn(size, tower.feature_width), dim=-1))
        self.classifier = Classifier(settings, len(context.classes), tower.feature_width)
        self.memory = VideoMemory(settings.memory_per_class)

    def select(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Each video's own prompts, end to end, and the cosines (videos, top_k) of their keys."""
        similarity, chosen = cosines(queries, self.keys).topk(self.settings.top_k)
        return self.pool[chosen].flatten(1, 2), similarity

    def encode(self, clips: Clips) -> tuple[Tensor, Tensor]:
        """Prompted features, and the cosines of the keys that were picked."""
        prompts, similarity = self.select(clips.features("clip", self.view))
        return encode_frames(self.backbone, clips.pixels(self.view), prompts).mean(1), similarity

    def begin_task(self, task: Task) -> None:
        if task.index == 0:
            start_prompt(self.pool, patch_tokens(self, task), self.settings.prompt_init)
        self.classifier.add_classes(task, lambda clips: self.encode(clips)[0])

    def stages(self, task: Task) -> list[Stage]:
        train = self.context.settings.train
        parameters = [self.pool, self.keys, self.classifier.weight]
        stage = Stage(
            name="prompts",
            optimizations=[Optimization(parameters, partial(Adam, lr=train.lr))],
            loss=partial(self._loss, self.memory.classes_in_training(task)),
            epochs=train.epochs,
            replay=self.memory.items.tolist(),
        )
        return [stage]

    def end_task(self, task: Task) -> None:
        self.memory.remember(task)

    def predict(self, clips: Clips, seen: int) -> Prediction:
        features, _ = self.encode(clips)
        return Prediction(self.classifier(features, range(seen)), features)

    def _loss(self, classes: range, batch: Batch) -> Tensor:
        features, similarity = self.encode(batch.clips)
        if type(self).predict is L2P.predict:
            # The same, without a second pass through the tower.
            classification = self.classifier.loss(features, batch.labels, classes)
        else:
            scores = self.predict(batch.clips, classes.stop).scores
            classification = loss_among(classes, scores, batch.labels)
        key_distance = (1 - similarity).sum(1).mean()
        self.log(classification_loss=classification, key_loss=key_distance)
        return classification + self.settings.key_weight * key_distance
