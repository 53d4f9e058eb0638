"""Runs an exported model over checked videos, through the clips and the calls of an evaluation."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path

import polars as pl
import safetensors.torch
import torch

from vcl.backbones.catalog import Catalog
from vcl.backbones.info import BackboneInfo
from vcl.backbones.loading import load_backbone
from vcl.data.views import Position, scored_positions
from vcl.errors import InputError
from vcl.inference.folder import WEIGHTS, ExportedModel
from vcl.inference.videos import NewVideo, decoders
from vcl.methods.interface import Clips, Context, StateMismatch
from vcl.methods.registry import Registry
from vcl.protocols.classifier import TrainedModel
from vcl.protocols.registry import protocol_named
from vcl.store.records import Step
from vcl.worker.opening import OpenedMethod, open_method


@torch.no_grad()
def classify(
    folder: Path,
    model: ExportedModel,
    info: BackboneInfo,
    registry: Registry,
    videos: Sequence[NewVideo],
    examples: Mapping[str, Sequence[NewVideo]],
) -> pl.DataFrame:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    step = Step(
        id=model.step_id,
        kind="evaluate",
        seed=model.seed,
        settings=model.settings,
        dataset="",
        weights=model.backbone_id or info.weights_id,
        data_hash="",
    )
    load = partial(load_backbone, info, catalog=Catalog(None, registry.backbones))
    # Building a method seeds torch, and the caller's own random numbers should not follow.
    with (
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        open_method(step, registry, device, load) as method,
    ):
        trained = TrainedModel(
            method.model_class,
            Context(method.settings, method.encoder.backbone, seed=model.seed, inputs=model.inputs),
            safetensors.torch.load((folder / WEIGHTS).read_bytes()),
            model.tasks,
            device,
        )
        predictor, by_view = protocol_named(method.settings.protocol).predictor, []
        for position in scored_positions(method.settings.eval):
            supports = {name: _batches(own, method, position) for name, own in examples.items()}
            try:
                classifier = predictor.classifier(trained, supports)
            except StateMismatch as error:
                raise InputError(f"{folder} was made with other code than this. {error}") from error
            batches = _batches(videos, method, position)
            by_view.append(torch.cat([classifier.scores(clips).cpu() for clips in batches]))
    mean = reduce(torch.add, by_view) / len(by_view)
    places, scores = mean.argmax(dim=1).tolist(), mean.float().softmax(dim=1).amax(dim=1).tolist()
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


def _batches(
    videos: Sequence[NewVideo], method: OpenedMethod, position: Position
) -> Iterator[Clips]:
    size = method.settings.eval.batch_size
    for root, group in itertools.groupby(videos, lambda video: video.root):
        members = [new.video for new in group]
        with method.reading(root, decoders()) as source:
            yield from (clips for _, clips in source.in_batches(members, size, position))
