"""PIVOT: the class name nearest to a video picks a task, whose prompts then refine the video."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Adam

from vcl.methods.incremental.classifier import cosines
from vcl.methods.incremental.frames import encode_frames, patch_tokens, start_prompt
from vcl.methods.incremental.memory import VideoMemory
from vcl.methods.incremental.tasks import task_of_class
from vcl.methods.incremental.temporal import TemporalTransformer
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
from vcl.methods.pivot.settings import PivotSettings


class Pivot(IncrementalMethod[PivotSettings]):
    names: Tensor
    task_of_class: Tensor

    def __init__(self, context: Context[PivotSettings]) -> None:
        super().__init__(context)
        settings, tower = self.settings, self.backbone.image
        width = tower.feature_width
        self.transformer = TemporalTransformer(width, self.view.frames)
        self.spatial_prompts = nn.ParameterList(
            torch.zeros(settings.spatial_prompt_length, tower.width) for _ in context.task_sizes
        )
        self.temporal_prompts = nn.ParameterList(
            torch.randn(settings.temporal_prompt_length, width) for _ in context.task_sizes
        )
        self.text_map: nn.Module = nn.Identity()
        if not self.backbone.aligned:
            self.text_map = nn.Linear(self.backbone.text.feature_width, width, bias=False)
        self.memory = VideoMemory(settings.memory_per_class)
        with torch.no_grad():
            self.register_buffer("names", self.backbone.text(context.classes), persistent=False)
        self.register_buffer("task_of_class", task_of_class(context.task_sizes), persistent=False)

    def encode(self, clips: Clips) -> Tensor:
        return self.transformer(clips.features("frames", self.view))

    def encode_prompted(self, clips: Clips, tasks: Tensor) -> Tensor:
        """Each video under the prompts of the task given for it."""
        spatial = torch.stack(list(self.spatial_prompts))[tasks]
        temporal = torch.stack(list(self.temporal_prompts))[tasks]
        frames = encode_frames(self.backbone, clips.pixels(self.view), spatial)
        return self.transformer(frames, temporal)

    def logits(self, features: Tensor, classes: range) -> Tensor:
        names = self.text_map(self.names[classes.start : classes.stop])
        return self.settings.classifier_scale * cosines(features, names)

    def select(self, clips: Clips, seen: int) -> Tensor:
        """(videos,): the task of the class whose name is nearest to the unprompted video."""
        return self.task_of_class[self.logits(self.encode(clips), range(seen)).argmax(-1)]

    def begin_task(self, task: Task) -> None:
        prompt = self.spatial_prompts[task.index]
        start_prompt(prompt, patch_tokens(self, task), self.settings.prompt_init)

    def stages(self, task: Task) -> list[Stage]:
        train, seen = self.context.settings.train, range(task.classes.stop)

        def unprompted(batch: Batch) -> Tensor:
            return F.cross_entropy(self.logits(self.encode(batch.clips), seen), batch.labels)

        def prompted(batch: Batch) -> Tensor:
            features = self.encode_prompted(batch.clips, self.task_of_class[batch.labels])
            return F.cross_entropy(self.logits(features, seen), batch.labels)

        def stage(
            name: str,
            parameters: Sequence[nn.Parameter],
            loss: Callable[[Batch], Tensor],
            replay: Sequence[int] = (),
        ) -> Stage:
            adam = Optimization(parameters, partial(Adam, lr=train.lr, fused=True))
            epochs = math.ceil(train.epochs / 3)
            return Stage(name=name, optimizations=[adam], loss=loss, epochs=epochs, replay=replay)

        shared = [*self.transformer.parameters(), *self.text_map.parameters()]
        own = [self.spatial_prompts[task.index], self.temporal_prompts[task.index]]
        replay = self.memory.items.tolist()
        return [
            stage("transformer", shared, unprompted),
            stage("prompts", own, prompted),
            # Testing takes both paths, one to pick the task and one to classify.
            stage("replay", shared, lambda batch: unprompted(batch) + prompted(batch), replay),
        ]

    def _skipped_in_training(self) -> set[str]:
        """Training knows each video's task, which `predict` has to guess."""
        return {"predict"}

    def end_task(self, task: Task) -> None:
        self.memory.remember(task)

    def predict(self, clips: Clips, seen: int) -> Prediction:
        tasks = self.select(clips, seen)
        features = self.encode_prompted(clips, tasks)
        return Prediction(self.logits(features, range(seen)), features, tasks)
