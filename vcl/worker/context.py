"""Rebuilds, from a stored step, all that its protocol needs."""

import contextlib
from collections.abc import Iterator, Sequence
from types import ModuleType

import torch

from vcl.data.cache import NodeCache
from vcl.data.catalog import open_dataset
from vcl.data.stream import ClipStream
from vcl.errors import InputError
from vcl.methods.registry import Registry
from vcl.nn.catalog import describe_backbone
from vcl.nn.loading import load_backbone
from vcl.planning.schema import restore_settings
from vcl.protocols.class_incremental import run as class_incremental
from vcl.protocols.clips import ClipSource
from vcl.protocols.context import StepContext
from vcl.protocols.few_shot import run as few_shot
from vcl.store.records import Step
from vcl.store.store import Store

PROTOCOLS: dict[str, ModuleType] = {"few_shot": few_shot, "class_incremental": class_incremental}


@contextlib.contextmanager
def open_assignment(
    step: Step,
    registry: Registry,
    data_store: Store,
    results_store: Store,
    parent_weights: Sequence[str],
    device: torch.device,
) -> Iterator[StepContext]:
    spec = registry.spec(step.settings["method.name"])
    settings = restore_settings(spec, step.settings)
    if describe_backbone(settings.backbone).weights_id != step.weights:
        weights = settings.backbone.weights or f"of {settings.backbone.name}"
        raise InputError(
            f"The weights {weights} have changed since the sweep was planned. "
            "Restore them, or run the sweep's file again."
        )
    backbone = load_backbone(settings.backbone, settings.data.size).to(device)
    backbone.image.checkpointing = settings.resources.activation_checkpointing
    dataset, cache = open_dataset(data_store, step.dataset), NodeCache.default()
    with ClipStream(dataset.root, cache, torch.get_num_threads()) as stream:
        yield StepContext(
            step=step,
            settings=settings,
            model_class=registry.model_class(spec.name),
            backbone=backbone,
            dataset=dataset,
            source=ClipSource(stream, cache, backbone.identity, device),
            store=results_store,
            parent_weights=parent_weights,
        )
