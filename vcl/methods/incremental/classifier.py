"""The classifier g, with a row for every class of every task."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcl.methods.incremental.options import ClassifierSettings
from vcl.methods.interface import Clips, Task


def cosines(features: Tensor, rows: Tensor) -> Tensor:
    """(features, rows), in fp32: pretrained features lie too close together for half precision."""
    with torch.autocast(features.device.type, enabled=False):
        return F.normalize(features.float(), dim=-1) @ F.normalize(rows.float(), dim=-1).T


def class_means(task: Task, encode: Callable[[Clips], Tensor]) -> Tensor:
    """(the task's classes, width): the direction of each class's mean normalised feature."""
    sums = None
    for batch in task.batches():
        features = F.normalize(encode(batch.clips).float(), dim=-1)
        if sums is None:
            sums = features.new_zeros(len(task.classes), features.shape[-1])
        sums.index_add_(0, batch.labels - task.classes.start, features)
    assert sums is not None, "a task has training videos"
    return F.normalize(sums, dim=-1)


def loss_among(classes: range, scores: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of the scores of all classes so far, with those before `classes` masked."""
    return F.cross_entropy(scores[:, classes.start :], labels - classes.start)


class Classifier(nn.Module):
    def __init__(self, settings: ClassifierSettings, classes: int, width: int) -> None:
        super().__init__()
        self.settings = settings
        self.weight = nn.Parameter(F.normalize(torch.randn(classes, width), dim=-1))

    def add_classes(self, task: Task, encode: Callable[[Clips], Tensor]) -> None:
        if self.settings.classifier_init == "class_means":
            self.weight[task.classes.start : task.classes.stop] = class_means(task, encode)

    def forward(self, features: Tensor, classes: range) -> Tensor:
        rows = self.weight[classes.start : classes.stop]
        if self.settings.classifier == "linear":
            return F.linear(features, rows).float()
        return self.settings.classifier_scale * cosines(features, rows)

    def loss(self, features: Tensor, labels: Tensor, classes: range) -> Tensor:
        """Cross-entropy among `classes`. All other rows get no gradient."""
        return F.cross_entropy(self(features, classes), labels - classes.start)
