"""One pass over the training classes gives the whitening, and a sample to choose settings on."""

import logging
from collections.abc import Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from vcl.methods.closed_form.features import class_texts, temporal_terms, uses_text
from vcl.methods.closed_form.moments import Moments
from vcl.methods.interface import Clips, Context, FewShotMethod, Task
from vcl.methods.whitened_prototype.settings import WhitenedSettings
from vcl.methods.whitened_prototype.validation import accuracies
from vcl.methods.whitened_prototype.whitening import Whitening

log = logging.getLogger(__name__)

# A tie goes to the first, so each starts with the value that changes the features least.
SHRINKAGES = [100.0, 30.0, 10.0, 3.0, 1.0, 0.3]
TEMPORAL_WEIGHTS = [0.0, 0.25, 0.5, 1.0]
TEXT_WEIGHTS = [0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0]
SAMPLED_CLASSES = 64
SAMPLED_QUERIES = 40


class WhitenedPrototype(FewShotMethod[WhitenedSettings]):
    """A query ends with its centred mean feature, and a prototype with its weighted class text."""

    chosen: Tensor
    """The shrinkage, the temporal weight and the text weight."""

    def __init__(self, context: Context[WhitenedSettings]) -> None:
        super().__init__(context)
        self.width = self.backbone.feature_width
        self.terms = self.settings.terms(self.view.frames)
        self.with_text = uses_text(self.backbone, self.settings)
        self.whitening = Whitening(self.width)
        self.register_buffer("chosen", torch.tensor([values[0] for values in self._grid()]))

    def encode(self, clips: Clips) -> Tensor:
        frames = clips.features("frames", self.view)
        mean = F.normalize(clips.features("clip", self.view), dim=-1)
        return torch.cat([mean, temporal_terms(frames, self.terms)], dim=1)

    def queries(self, features: Tensor) -> Tensor:
        shrinkage, temporal_weight, _ = self.chosen.tolist()
        clips = self.whitening(features, shrinkage, temporal_weight)
        return torch.cat([clips, self.whitening.centred(features)], dim=-1)

    def prototypes(self, supports: Tensor, names: Sequence[str]) -> Tensor:
        shrinkage, temporal_weight, text_weight = self.chosen.tolist()
        mean = self.whitening(supports, shrinkage, temporal_weight).mean(dim=1)
        return torch.cat([F.normalize(mean, dim=-1), text_weight * self._texts(names)], dim=-1)

    def score(self, queries: Tensor, prototypes: Tensor) -> Tensor:
        return queries @ prototypes.mT

    def begin_task(self, task: Task) -> None:
        """Even classes are scored under the whitening of the odd ones, and the other way round."""
        train, grid = self.context.settings.train, self._grid()
        shots = train.model_dump()["shots"]
        (even, odd), sample = self._read(task, shots + SAMPLED_QUERIES)
        names, by_half = self.context.classes[: len(sample)], []
        for start, others in enumerate([odd, even]):
            self.whitening.fit(others)
            texts = self._texts(names[start::2])
            by_half.append(accuracies(self.whitening, sample[start::2], texts, shots, grid))
        best = list(product(*grid))[int(torch.stack(by_half).mean(dim=0).argmax())]
        log.info("Shrinkage %g, temporal weight %g, text weight %g.", *best)
        self.chosen[:] = torch.tensor(best)
        self.whitening.fit(even + odd)

    def _skipped_in_training(self) -> set[str]:
        """Its settings are chosen by a scorer that tries them all at once."""
        return {"queries", "prototypes", "score"}

    def _read(self, task: Task, per_class: int) -> tuple[list[Moments], list[Tensor]]:
        """The moments of the even and the odd classes, and some features of each sampled class."""
        device = self.chosen.device
        halves = [Moments.zeros(self.width, len(task.classes), device) for _ in range(2)]
        empty = torch.empty(0, (1 + self.terms) * self.width, device=device)
        sample = [empty for _ in task.classes[:SAMPLED_CLASSES]]
        for batch in task.batches():
            features = self.encode(batch.clips)
            for label in batch.labels.unique().tolist():
                own = batch.labels == label
                halves[label % 2].add(features[own, : self.width], batch.labels[own])
                if label < len(sample):
                    sample[label] = torch.cat([sample[label], features[own]])[:per_class]
        return halves, sample

    def _grid(self) -> list[list[float]]:
        settings = self.settings
        axes = [
            (settings.shrinkage, SHRINKAGES),
            (settings.temporal_weight, TEMPORAL_WEIGHTS if self.terms else [0.0]),
            (settings.text_weight, TEXT_WEIGHTS if self.with_text else [0.0]),
        ]
        return [values if given == "auto" else [given] for given, values in axes]

    def _texts(self, names: Sequence[str]) -> Tensor:
        if self.with_text:
            return class_texts(self.backbone, self.settings, names)
        return self.chosen.new_zeros(len(names), self.width)
