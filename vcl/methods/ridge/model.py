"""Each task adds to the moments of five folds. They give both the classifier and its settings."""

import logging
from functools import cache, reduce
from itertools import islice
from operator import add
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vcl.methods.closed_form.features import class_texts, temporal_terms, uses_text
from vcl.methods.closed_form.moments import Moments
from vcl.methods.interface import Clips, Context, IncrementalMethod, Prediction, Task
from vcl.methods.ridge.descent import descend
from vcl.methods.ridge.regression import Regression, squared_error
from vcl.methods.ridge.settings import FOLDS, RidgeSettings
from vcl.seeds import derive_seed

log = logging.getLogger(__name__)

REGULARIZATIONS = [10 ** (exponent / 2) for exponent in range(-8, 9)]
"""In units of the mean feature's squared length."""
TEMPORAL_WEIGHTS = [0.0, 0.25, 0.5, 1.0]
# An update reads all of HᵀH, however few videos it adds.
_BATCHES_AT_ONCE = 64


class Choice(NamedTuple):
    regularization: float
    temporal_weight: float
    text_weight: float


class Ridge(IncrementalMethod[RidgeSettings]):
    projection: Tensor
    origin: Tensor
    weight: Tensor

    def __init__(self, context: Context[RidgeSettings]) -> None:
        super().__init__(context)
        settings, width = self.settings, self.backbone.feature_width
        self.terms = settings.terms(self.view.frames)
        self.with_text = uses_text(self.backbone, settings) and not settings.projection
        self.mean_width = settings.projection or width
        self.register_buffer("projection", torch.randn(width, settings.projection))
        self.register_buffer("origin", torch.zeros(self.mean_width + self.terms * width))
        self.register_buffer("weight", torch.zeros(len(self.origin), len(context.classes)))
        # Not state: a method with no train step is never resumed, and an export only predicts.
        self.folds: list[Moments] = []

    def encode(self, clips: Clips) -> Tensor:
        mean, frames = clips.features("clip", self.view), clips.features("frames", self.view)
        if self.settings.normalise:
            mean = F.normalize(mean, dim=-1)
        if self.settings.projection:
            mean = F.relu(mean @ self.projection)
        return torch.cat([mean, temporal_terms(frames, self.terms)], dim=1)

    def predict(self, clips: Clips, seen: int) -> Prediction:
        features = self.encode(clips)
        return Prediction((features - self.origin) @ self.weight[:, :seen], features)

    def begin_task(self, task: Task) -> None:
        self._add(task)
        seen = task.classes.stop
        folds, texts = [it.of_first(seen) for it in self.folds], self._texts(seen)
        choice = self.choose(folds, texts)
        log.info("Task %d: %s", task.index, choice)
        origin, regression = self._regression(folds, texts, self.settings.balance)
        plain, text = regression.solve(choice.regularization, self._scales(choice.temporal_weight))
        self.origin[:] = origin
        self.weight[:, :seen] = plain + choice.text_weight * text

    def choose(self, folds: list[Moments], texts: Tensor) -> Choice:
        """The settings, with each `auto` at the least squared error on the held-out folds."""
        settings, splits = self.settings, []
        for fold in folds[: self._held_out_folds()]:
            # Balance only rescales W's columns, which the one-hot labels would count as error.
            others = [it for it in folds if it is not fold]
            origin, regression = self._regression(others, texts, balance=False)
            splits.append((regression, fold.about(origin)))

        @cache
        def validate(regularization: float, temporal_weight: float) -> tuple[float, float]:
            """The error, and the text weight that gives it."""
            scales, total = self._scales(temporal_weight), texts.new_zeros(3)
            for regression, held_out in splits:
                total += squared_error(held_out, *regression.solve(regularization, scales))
            c0, c1, c2 = total.tolist()
            best = max(0.0, -c1 / (2 * c2)) if c2 > 0 else 0.0
            a = best if settings.text_weight == "auto" else settings.text_weight
            return c0 + c1 * a + c2 * a**2, a

        unit = self._squared_length()
        regularizations = [unit * it for it in REGULARIZATIONS]
        weights = TEMPORAL_WEIGHTS if self.terms else [0.0]
        found = descend(
            lambda *point: validate(*point)[0],
            regularizations if settings.regularization == "auto" else [settings.regularization],
            weights if settings.temporal_weight == "auto" else [settings.temporal_weight],
        )
        return Choice(*found, validate(*found)[1])

    def _held_out_folds(self) -> int:
        settings = self.settings
        choosing = (
            settings.regularization == "auto"
            or (self.terms and settings.temporal_weight == "auto")
            or (self.with_text and settings.text_weight == "auto")
        )
        return settings.validation_folds if choosing else 0

    def _add(self, task: Task) -> None:
        """Clips of one source video share a fold. Folds that are never held out are merged."""
        count, device = min(self._held_out_folds() + 1, FOLDS), self.weight.device
        if not self.folds:
            width, classes = self.weight.shape
            self.folds = [Moments.zeros(width, classes, device) for _ in range(count)]
        encoded = ((self.encode(it.clips), it.labels, it.sources) for it in task.batches())
        while chunk := list(islice(encoded, _BATCHES_AT_ONCE)):
            features, labels, sources = zip(*chunk, strict=True)
            h, y = torch.cat(features), torch.cat(labels)
            fifths = [derive_seed("fold", it) % FOLDS for part in sources for it in part]
            places = torch.tensor(fifths, device=device).clamp(max=count - 1)
            for place, fold in enumerate(self.folds):
                fold.add(h[places == place], y[places == place])

    def _regression(
        self, folds: list[Moments], texts: Tensor, balance: bool
    ) -> tuple[Tensor, Regression]:
        """The origin of the features, and the problem about it."""
        moments = reduce(add, folds)
        origin = moments.mean * self.settings.normalise
        return origin, Regression.of(moments.about(origin), texts, balance)

    def _texts(self, seen: int) -> Tensor:
        """(width, seen). What all names share says nothing about the class, so it is removed."""
        padded = torch.zeros_like(self.weight[:, :seen], dtype=torch.float64)
        if self.with_text:
            texts = class_texts(self.backbone, self.settings, self.context.classes[:seen]).double()
            padded[: self.mean_width] = (texts - texts.mean(dim=0)).T
        return padded

    def _scales(self, temporal_weight: float) -> Tensor:
        scales = torch.ones_like(self.origin, dtype=torch.float64)
        scales[self.mean_width :] = temporal_weight * self._squared_length() ** 0.5
        return scales

    def _squared_length(self) -> float:
        """Of the mean feature, on average. It is 1 unless that is raw or projected."""
        total = sum(float(it.gram.diagonal()[: self.mean_width].sum()) for it in self.folds)
        return total / sum(float(it.counts.sum()) for it in self.folds)
