"""Opens a step on stand-ins, and measures it."""

import contextlib
from typing import Any, cast

import torch

from vcl.backbones.backbone import Backbone
from vcl.backbones.catalog import Catalog
from vcl.backbones.random_weights import random_backbone
from vcl.config.settings import Settings
from vcl.costs.evaluation import evaluation_cost
from vcl.costs.meters import Meter
from vcl.costs.stand_ins import SampledContext, WarmSource, with_published_sizes
from vcl.costs.training import training_cost
from vcl.costs.work import StepCost
from vcl.data.catalog import Dataset, open_dataset
from vcl.data.stream import ClipStream
from vcl.methods.interface import FewShotMethod
from vcl.methods.registry import Registry
from vcl.planning.schema import Schemas
from vcl.store.records import Step
from vcl.store.store import Store


class Measurer:
    def __init__(self, meter: Meter, store: Store, registry: Registry) -> None:
        self._meter, self._store, self._registry = meter, store, registry
        self._schemas, self._catalog = Schemas(registry), Catalog(store, registry.backbones)
        self._datasets: dict[tuple[str, bool], tuple[Dataset, dict[str, str]]] = {}
        self._features: dict[str, Any] = {}
        self._backbone: Backbone | None = None
        self._backbone_key: object = None

    def cost(self, step: Step) -> StepCost:
        """As a worker would run it: once more with all blocks checkpointed, if it does not fit."""
        settings = self._schemas.settings_of(step)
        asked = settings.resources.activation_checkpointing
        try:
            cost = self._measure(step, settings, asked)
            if cost.fits or asked is not None:
                return cost
        except torch.OutOfMemoryError:
            if asked is not None:
                raise
        return self._measure(step, settings, True)

    def _measure(self, step: Step, settings: Settings[Any], checkpointing: bool | None) -> StepCost:
        backbone = self._open_backbone(step, settings)
        budget = self._meter.begin_step(backbone, settings.resources.gpus or 1)
        backbone.image.checkpointing = (budget or False) if checkpointing is None else checkpointing
        backbone.image.compiled = settings.resources.compile and self._meter.device.type == "cuda"
        context = self._context(step, settings, backbone)
        half = step.kind == "evaluate" and self._meter.halves(settings.eval.precision)
        with self._meter.running(), backbone.image.at_precision(torch.bfloat16 if half else None):
            cost = training_cost(context) if step.kind == "train" else evaluation_cost(context)
        cost.peak_bytes = self._meter.peak_bytes()
        cost.fits = not budget or cost.peak_bytes <= budget.capacity
        asked = step.kind == "train" and bool(checkpointing)
        cost.checkpointing = asked or bool(budget and budget.exceeded)
        return cost

    def _open_backbone(self, step: Step, settings: Settings[Any]) -> Backbone:
        size, device = settings.data.size, self._meter.device
        if self._backbone is None or self._backbone_key != (step.weights, size):
            info = self._catalog.describe(settings.backbone)
            self._backbone, self._backbone_key, self._features = None, (step.weights, size), {}
            # A user's function may check its own results, so it computes for real.
            with contextlib.nullcontext() if info.source == "own" else self._meter.running():
                self._backbone = random_backbone(info, size, self._catalog)
            # The first call sets kernels up, which must not count as a video's work.
            with self._meter.running(), torch.no_grad():
                self._backbone.to(device).image(torch.zeros(2, size, size, 3, device=device))
        return self._backbone

    def _context(self, step: Step, settings: Settings[Any], backbone: Backbone) -> SampledContext:
        model_class = self._registry.model_class(step.method)
        few_shot = issubclass(model_class, FewShotMethod)
        if (step.dataset, few_shot) not in self._datasets:
            dataset = open_dataset(self._store, step.dataset)
            if not dataset.added:
                dataset = with_published_sizes(dataset, few_shot)
            class_of = dict(dataset.videos.select("content_hash", "class").iter_rows())
            self._datasets[step.dataset, few_shot] = dataset, class_of
        dataset, class_of = self._datasets[step.dataset, few_shot]
        source = WarmSource(
            cast(ClipStream, None),
            None,
            backbone,
            self._meter.device,
            model_class.__module__.partition(".")[0],
            meter=self._meter,
            known=self._features,
        )
        return SampledContext(
            step=step,
            settings=settings,
            model_class=model_class,
            backbone=backbone,
            dataset=dataset,
            source=source,
            store=self._store,
            class_of=class_of,
        )
