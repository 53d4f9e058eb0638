"""Builds, from a step's record, all that its protocol needs."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch

from vcl.backbones.catalog import Catalog
from vcl.backbones.loading import load_backbone
from vcl.data.cache import NodeCache
from vcl.data.moves import locate_dataset
from vcl.data.stream import ClipStream
from vcl.devices import torch_dtype
from vcl.methods.registry import Registry
from vcl.planning.schema import Schemas
from vcl.protocols.clips import ClipSource
from vcl.protocols.context import StepContext
from vcl.store.records import Step
from vcl.store.store import Store
from vcl.worker.gpu import memory_budget


@contextlib.contextmanager
def open_context(
    step: Step,
    registry: Registry,
    data_store: Store,
    device: torch.device,
    *,
    own_backbone: bool = False,
    gpu_share: float = 1.0,
    **fields: Any,
) -> Iterator[StepContext[Any]]:
    """`fields` are the context's others. The process shares one backbone, unless `own_backbone`."""
    settings = Schemas(registry).settings_of(step)
    backbones = Catalog(data_store, registry.backbones)
    backbone = load_backbone(backbones.of_step(step), settings.data.size, backbones)
    backbone = (copy.deepcopy(backbone) if own_backbone else backbone).to(device)
    asked = settings.resources.activation_checkpointing
    as_needed = asked is None and device.type == "cuda"
    backbone.image.checkpointing = memory_budget(gpu_share) if as_needed else bool(asked)
    backbone.image.compiled = settings.resources.compile and device.type == "cuda"
    precision = torch_dtype(settings.eval.precision, device) if step.kind == "evaluate" else None
    dataset, cache = locate_dataset(data_store, step.dataset), NodeCache.default()
    model_class = registry.model_class(step.method)
    package = model_class.__module__.partition(".")[0]
    with (
        ClipStream(dataset.root, cache, torch.get_num_threads()) as stream,
        backbone.image.at_precision(precision),
    ):
        yield StepContext(
            step=step,
            settings=settings,
            model_class=model_class,
            backbone=backbone,
            dataset=dataset,
            source=ClipSource(stream, cache, backbone, device, package),
            **fields,
        )
