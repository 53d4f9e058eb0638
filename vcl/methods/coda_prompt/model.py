"""CODA-Prompt: each video weighs all components learned so far into prefixes of its own."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam

from vcl.methods.coda_prompt.settings import CodaPromptSettings
from vcl.methods.incremental.classifier import Classifier, loss_among
from vcl.methods.incremental.frames import encode_frames
from vcl.methods.incremental.memory import VideoMemory
from vcl.methods.incremental.tasks import task_of_class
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


def orthogonal_rows(earlier: Tensor, count: int) -> Tensor:
    """(blocks, count, width): random unit rows, orthogonal to each other and to `earlier`.

    Where the width has no room for them all, they are orthogonal to the latest that fit.
    """
    blocks, _, width = earlier.shape
    rows = earlier
    for start in range(0, count, width):
        new = min(width, count - start)
        latest = rows[:, max(0, rows.shape[1] + new - width) :]
        candidates = torch.cat([latest, torch.randn(blocks, new, width).to(rows)], dim=1)
        rows = torch.cat([rows, torch.linalg.qr(candidates.mT).Q.mT[:, -new:]], dim=1)
    return rows[:, -count:]


class Components(nn.ParameterList):
    """One part of every component: a parameter (blocks, the task's share, width) for each task."""

    def of_first(self, tasks: int) -> Tensor:
        return torch.cat(list(self), dim=1)[:, : tasks * self[0].shape[1]]

    def start(self, task: int) -> None:
        self[task].copy_(orthogonal_rows(self.of_first(task), self[task].shape[1]))


class CodaPrompt(IncrementalMethod[CodaPromptSettings]):
    def __init__(self, context: Context[CodaPromptSettings]) -> None:
        super().__init__(context)
        settings, tower = self.settings, self.backbone.image
        blocks = min(settings.prompted_blocks, tower.depth)
        share = settings.components // len(context.task_sizes)

        def components(width: int) -> Components:
            return Components(torch.zeros(blocks, share, width) for _ in context.task_sizes)

        self.prompts = components(settings.prefix_length * tower.width)
        self.keys = components(tower.feature_width)
        self.attention = components(tower.feature_width)
        self.classifier = Classifier(settings, len(context.classes), tower.feature_width)
        self.memory = VideoMemory(settings.memory_per_class)
        self.task_of_class = task_of_class(context.task_sizes).tolist()

    def prefixes(self, queries: Tensor, tasks: int) -> dict[int, tuple[Tensor, Tensor]]:
        """P = Σ_m cos(q ⊙ A_m, K_m) P_m in each block, in halves for its keys and its values."""
        attended = queries[:, None, None] * self.attention.of_first(tasks)
        weights = F.cosine_similarity(attended, self.keys.of_first(tasks), dim=-1)
        mixed = torch.einsum("vbm,bmw->bvw", weights, self.prompts.of_first(tasks))
        halves = mixed.unflatten(-1, (2, -1, self.backbone.image.width))
        return {block: (half[:, 0], half[:, 1]) for block, half in enumerate(halves)}

    def encode(self, clips: Clips, tasks: int) -> Tensor:
        prefixes = self.prefixes(clips.features("clip", self.view), tasks)
        return encode_frames(self.backbone, clips.pixels(self.view), prefixes=prefixes).mean(1)

    def begin_task(self, task: Task) -> None:
        for part in (self.prompts, self.keys, self.attention):
            part.start(task.index)
        self.classifier.add_classes(task, partial(self.encode, tasks=task.index + 1))

    def stages(self, task: Task) -> list[Stage]:
        train, classes = self.context.settings.train, self.memory.classes_in_training(task)

        def loss(batch: Batch) -> Tensor:
            return loss_among(classes, self.predict(batch.clips, classes.stop).scores, batch.labels)

        own = [part[task.index] for part in (self.prompts, self.keys, self.attention)]
        adam = Optimization([*own, self.classifier.weight], partial(Adam, lr=train.lr))
        stage = Stage(
            name="components",
            optimizations=[adam],
            loss=loss,
            epochs=train.epochs,
            replay=self.memory.items.tolist(),
        )
        return [stage]

    def end_task(self, task: Task) -> None:
        self.memory.remember(task)

    def predict(self, clips: Clips, seen: int) -> Prediction:
        features = self.encode(clips, tasks=self.task_of_class[seen - 1] + 1)
        return Prediction(self.classifier(features, range(seen)), features)
