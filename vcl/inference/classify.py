"""Runs an exported model over checked videos, through the clips and the calls of an evaluation."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import safetensors.torch
import torch

from vcl.backbones.catalog import Catalog
from vcl.backbones.info import BackboneInfo
from vcl.backbones.loading import load_backbone
from vcl.config.settings import Settings
from vcl.data.cache import NodeCache
from vcl.data.stream import ClipStream
from vcl.devices import torch_dtype
from vcl.errors import InputError
from vcl.inference.folder import WEIGHTS, ExportedModel
from vcl.inference.videos import NewVideo, decoders
from vcl.methods.interface import Clips, Context, StateMismatch
from vcl.methods.registry import Registry
from vcl.protocols.classifier import TrainedModel
from vcl.protocols.clips import ClipSource
from vcl.protocols.registry import protocol_named


@torch.no_grad()
def classify(
    folder: Path,
    model: ExportedModel,
    settings: Settings[Any],
    info: BackboneInfo,
    registry: Registry,
    videos: Sequence[NewVideo],
    examples: Mapping[str, Sequence[NewVideo]],
) -> pl.DataFrame:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    backbone = load_backbone(info, settings.data.size, Catalog(None, registry.backbones)).to(device)
    trained = TrainedModel(
        registry.model_class(settings.method.name),
        Context(settings, backbone, seed=model.seed, inputs=model.inputs),
        safetensors.torch.load((folder / WEIGHTS).read_bytes()),
        model.tasks,
        device,
    )
    supports = {name: _batches(it, trained) for name, it in examples.items()}
    # Building a method seeds torch, and the caller's own random numbers should not follow.
    with (
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        backbone.image.at_precision(torch_dtype(settings.eval.precision, device)),
    ):
        try:
            classifier = protocol_named(settings.protocol).predictor.classifier(trained, supports)
        except StateMismatch as error:
            raise InputError(f"{folder} was made with other code than this. {error}") from error
        batches = map(classifier.scores, _batches(videos, trained))
        best = [(it.argmax(dim=1), it.float().softmax(dim=1).amax(dim=1)) for it in batches]
    places, scores = (torch.cat(parts).tolist() for parts in zip(*best, strict=True))
    frame = pl.DataFrame(
        {
            "path": [it.name for it in videos],
            "predicted": [classifier.classes[it] for it in places],
            "score": scores,
        }
    )
    if (unscored := frame.filter(pl.col("score").is_nan())).height:
        raise InputError(f"The model's scores for {unscored['path'][0]} are not all numbers.")
    return frame


def _batches(videos: Sequence[NewVideo], model: TrainedModel) -> Iterator[Clips]:
    size, cache = model.context.settings.eval.batch_size, NodeCache.default()
    package = model.model_class.__module__.partition(".")[0]
    for root, group in itertools.groupby(videos, lambda it: it.root):
        members = [it.video for it in group]
        with ClipStream(root, cache, decoders()) as stream:
            source = ClipSource(stream, cache, model.context.backbone, model.device, package)
            for start in range(0, len(members), size):
                yield source.clips(members[start : start + size])
