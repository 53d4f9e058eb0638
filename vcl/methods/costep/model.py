"""CoSTEP: learn a prompt for each task, then learn to sample the right one from the video alone."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW

from vcl.data.views import View
from vcl.methods.costep.frame_grid import frame_grid, tile_view
from vcl.methods.costep.generator import PromptGenerator
from vcl.methods.costep.settings import DIFFUSION_SETTINGS, CoStepSettings
from vcl.methods.incremental.classifier import Classifier
from vcl.methods.incremental.frames import encode_frames, patch_tokens, start_prompt
from vcl.methods.incremental.memory import Memory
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
from vcl.seeds import derive_seed

# While a task is current, the memory holds more of its vectors, but checkpoints must stay small.
CURRENT_VECTORS_PER_CLASS = 100


class CoStep(IncrementalMethod[CoStepSettings]):
    task_of_class: Tensor

    def __init__(self, context: Context[CoStepSettings]) -> None:
        super().__init__(context)
        settings, tower = self.settings, self.backbone.image
        width = tower.feature_width
        self.tiles = None
        self.transformer = None
        if settings.temporal == "grid":
            self.tiles = tile_view(self.view, settings.grid_frames)
        if settings.temporal == "transformer":
            self.transformer = TemporalTransformer(width, self.view.frames)
        vector_width = 2 * width if self.tiles else width
        feature_width = width if settings.temporal == "none" else 2 * width

        self.prompts = nn.ParameterList(
            torch.zeros(settings.prompt_length, tower.width) for _ in context.task_sizes
        )
        self.classifier = Classifier(settings, len(context.classes), feature_width)
        self.generator = PromptGenerator(settings, tower.width, vector_width)
        self.memory = Memory(vector_width)
        self.register_buffer("task_of_class", task_of_class(context.task_sizes), persistent=False)

    def views(self) -> list[View]:
        return [self.view, self.tiles] if self.tiles else [self.view]

    def encode(self, clips: Clips, prompts: Tensor) -> Tensor:
        """v(x, P), for a prompt (videos, length, width) to each video."""
        frames = encode_frames(self.backbone, clips.pixels(self.view), prompts)
        if self.tiles:
            grid = self._encode_grid(clips.pixels(self.tiles), prompts)
            return torch.cat([grid, frames.mean(1)], dim=-1)
        if self.transformer:
            return torch.cat([self.transformer(frames), frames.mean(1)], dim=-1)
        return frames.mean(1)

    def vectors(self, clips: Clips) -> Tensor:
        """Ê: v(x, no prompt). It leaves the transformer out, since stored vectors must not age."""
        mean = clips.features("clip", self.view)
        if self.tiles:
            grid = clips.frozen("grid-feature", self.tiles, self._encode_grid)
            return torch.cat([grid, mean], dim=-1)
        return mean

    def begin_task(self, task: Task) -> None:
        pairs = [(self.vectors(batch.clips), batch.labels) for batch in task.batches()]
        vectors, labels = map(torch.cat, zip(*pairs, strict=True))
        self.memory.add(vectors, labels)
        self.memory.keep(max(self.settings.memory_per_class, CURRENT_VECTORS_PER_CLASS))

        patches = patch_tokens(self, task)
        start_prompt(self.prompts[task.index], patches, self.settings.prompt_init)
        if task.index == 0:
            self.generator.calibrate(patches, vectors)
        # A prompt shifts features, so means taken without it would not fit what g is to see.
        self.classifier.add_classes(task, partial(self._encode_for, task))

    def stages(self, task: Task) -> list[Stage]:
        settings, train = self.settings, self.context.settings.train
        prompt_epochs = settings.prompt_epochs or (train.epochs + 1) // 2
        sgd = partial(SGD, lr=train.lr, momentum=settings.momentum)
        head = [
            self.classifier.weight,
            *(self.transformer.parameters() if self.transformer else ()),
        ]
        unet = Optimization(
            list(self.generator.parameters()),
            partial(AdamW, lr=settings.diffusion_lr, weight_decay=0.0, fused=True),
            lambda update, updates: min(
                1, (update + 1) / (settings.diffusion_warmup * updates + 1)
            ),
        )
        stages = [
            Stage(
                name="prompt",
                optimizations=[Optimization([self.prompts[task.index], *head], sgd)],
                loss=partial(self._prompt_loss, task),
                epochs=prompt_epochs,
                ignores=DIFFUSION_SETTINGS if self._prompts_stand_alone() else (),
            ),
            # This comes before the joint stage, so that the classifier never meets garbage prompts.
            Stage(
                name="diffusion",
                optimizations=[unet],
                loss=lambda _: self._memory_loss(task),
                updates=settings.diffusion_updates,
            ),
            Stage(
                name="joint",
                optimizations=[unet, Optimization(head, sgd)],
                loss=partial(self._joint_loss, task),
                epochs=train.epochs - prompt_epochs,
            ),
        ]
        return [stage for stage in stages if stage.epochs or stage.updates]

    def end_task(self, task: Task) -> None:
        self.memory.keep(self.settings.memory_per_class)

    def sample_prompts(self, clips: Clips, samples: int) -> Tensor:
        """(samples, videos, length, width)."""
        seeds = [
            derive_seed(self.context.seed, "prompt", key, sample)
            for sample in range(samples)
            for key in clips.keys
        ]
        prompts = self.generator.sample(self.vectors(clips).repeat(samples, 1), seeds)
        return prompts.unflatten(0, (samples, len(clips)))

    def predict(self, clips: Clips, seen: int) -> Prediction:
        samples = self.sample_prompts(clips, self.context.settings.eval.prompt_samples)
        features = torch.stack([self.encode(clips, prompts) for prompts in samples])
        probabilities = self.classifier(features, range(seen)).softmax(-1)
        picked = self._nearest_tasks(samples[0], seen)
        return Prediction(probabilities.mean(0), features.mean(0), picked)

    def _skipped_in_training(self) -> set[str]:
        """Training knows each video's prompt, which `predict` has to sample."""
        return {"predict"}

    def _nearest_tasks(self, samples: Tensor, seen: int) -> Tensor:
        """For each sampled prompt, the task so far whose own prompt is closest."""
        tasks = self.task_of_class[:seen]
        prompts = torch.stack(list(self.prompts))[tasks]
        return tasks[torch.cdist(samples.flatten(1), prompts.flatten(1)).argmin(-1)]

    def _prompts_stand_alone(self) -> bool:
        """Whether a task's first stage reads nothing that the U-Net has had a part in."""
        masked = self.settings.mask_logits and not self.settings.replay_classifier
        # A user's variant may read anything.
        return masked and not self.transformer and type(self) is CoStep

    def _prompt_loss(self, task: Task, batch: Batch) -> Tensor:
        return self._classification_loss(task, self._encode_for(task, batch.clips), batch.labels)

    def _memory_loss(self, task: Task) -> Tensor:
        vectors, labels = self.memory.sample(self.settings.diffusion_batch_size, task.classes.stop)
        # At all but the noisiest steps the prompt itself gives its task away, and Ê goes unused.
        share = self.settings.last_step_share
        return self.generator.denoise(self._prompts_of(labels), vectors, share)[0]

    def _joint_loss(self, task: Task, batch: Batch) -> Tensor:
        samples = self.settings.train_samples
        vectors, labels = self.vectors(batch.clips).repeat(samples, 1), batch.labels.repeat(samples)
        old_vectors, old_labels = self._replayed(task, len(labels))
        diffusion, estimates = self.generator.denoise(
            self._prompts_of(torch.cat([labels, old_labels])), torch.cat([vectors, old_vectors])
        )
        draws = estimates[: len(labels)].chunk(samples)
        features = torch.cat([self.encode(batch.clips, prompts) for prompts in draws])
        classification = self._classification_loss(task, features, labels)
        self.log(diffusion_loss=diffusion, classification_loss=classification)
        return diffusion + classification

    def _classification_loss(self, task: Task, features: Tensor, labels: Tensor) -> Tensor:
        seen = range(task.classes.stop)
        if self.settings.replay_classifier:
            old_vectors, old_labels = self._replayed(task, len(labels))
            features, labels = torch.cat([features, old_vectors]), torch.cat([labels, old_labels])
            return self.classifier.loss(features, labels, seen)
        classes = task.classes if self.settings.mask_logits else seen
        return self.classifier.loss(features, labels, classes)

    def _replayed(self, task: Task, videos: int) -> tuple[Tensor, Tensor]:
        """Stored vectors of earlier tasks, so many that old and new classes weigh the same."""
        earlier = task.classes.start
        if not (earlier and self.settings.memory_per_class):
            return self.memory.items[:0], self.memory.labels[:0]
        return self.memory.sample(max(1, round(videos * earlier / len(task.classes))), earlier)

    def _prompts_of(self, labels: Tensor) -> Tensor:
        return torch.stack(list(self.prompts)).detach()[self.task_of_class[labels]]

    def _encode_for(self, task: Task, clips: Clips) -> Tensor:
        return self.encode(clips, self.prompts[task.index].expand(len(clips), -1, -1))

    def _encode_grid(self, tiles: Tensor, prompts: Tensor | None = None) -> Tensor:
        return self.backbone.image(frame_grid(tiles, self.view.size), prompts=prompts).float()
