"""A classifier on frozen features, trained on each task in turn with no mask and no memory."""

from functools import partial

import torch.nn.functional as F
from torch import Tensor
from torch.optim import SGD

from vcl.methods.incremental.classifier import Classifier
from vcl.methods.incremental.options import ClassifierSettings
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


class Finetune(IncrementalMethod[ClassifierSettings]):
    def __init__(self, context: Context[ClassifierSettings]) -> None:
        super().__init__(context)
        width = self.backbone.feature_width
        self.classifier = Classifier(self.settings, len(context.classes), width)

    def encode(self, clips: Clips) -> Tensor:
        return clips.features("clip", self.view)

    def begin_task(self, task: Task) -> None:
        self.classifier.add_classes(task, self.encode)

    def stages(self, task: Task) -> list[Stage]:
        def loss(batch: Batch) -> Tensor:
            return F.cross_entropy(
                self.predict(batch.clips, task.classes.stop).scores, batch.labels
            )

        train = self.context.settings.train
        sgd = Optimization([self.classifier.weight], partial(SGD, lr=train.lr))
        return [Stage(name="classifier", optimizations=[sgd], loss=loss, epochs=train.epochs)]

    def predict(self, clips: Clips, seen: int) -> Prediction:
        features = self.encode(clips)
        return Prediction(self.classifier(features, range(seen)), features)
