"""Cosine to the class means of frozen features. Nothing trains."""

import torch
from torch import Tensor

from vcl.config.settings import MethodSettings
from vcl.methods.incremental.classifier import class_means, cosines
from vcl.methods.interface import Clips, Context, IncrementalMethod, Prediction, Task


class NearestMean(IncrementalMethod[MethodSettings]):
    means: Tensor

    def __init__(self, context: Context[MethodSettings]) -> None:
        super().__init__(context)
        width = self.backbone.feature_width
        self.register_buffer("means", torch.zeros(len(context.classes), width))

    def encode(self, clips: Clips) -> Tensor:
        return clips.features("clip", self.view)

    def begin_task(self, task: Task) -> None:
        self.means[task.classes.start : task.classes.stop] = class_means(task, self.encode)

    def predict(self, clips: Clips, seen: int) -> Prediction:
        features = self.encode(clips)
        return Prediction(cosines(features, self.means[:seen]), features)
