"""From settings to a frozen backbone. Weights that do not load are an error, never a warning."""

import math
import pickle
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import open_clip
import torch
from huggingface_hub import hf_hub_download
from open_clip.constants import IMAGENET_MEAN, IMAGENET_STD
from open_clip.factory import load_state_dict
from open_clip.model import resize_pos_embed

from vcl.backbones.architectures import Config, open_clip_configs
from vcl.backbones.backbone import Backbone, ImageTower, SentenceTower, TextTower
from vcl.backbones.catalog import DINOV2_REPOSITORY, TINY_CONFIG, BackboneInfo, describe_backbone
from vcl.backbones.dinov2 import build_dinov2
from vcl.backbones.tiny.vocabulary import with_whole_vocabulary
from vcl.backbones.weight_files import local_copy
from vcl.config.settings import BackboneSettings
from vcl.errors import DownloadError, InputError

# CLIP's own starting value, for towers that were never trained together.
_UNALIGNED_LOGIT_SCALE = 1 / 0.07


def load_backbone(settings: BackboneSettings, size: int) -> Backbone:
    """The backbone for frames of `size` pixels. Later calls in the process get the same object."""
    info = describe_backbone(settings)
    info.check_size(size)
    return _load(info, size)


# Bounded, so that a sweep over backbones does not fill a worker's device with them.
@lru_cache(maxsize=2)
def _load(info: BackboneInfo, size: int) -> Backbone:
    build = _build_clip if info.aligned else _build_dinov2
    with _checkpoint(info) as path, torch.inference_mode(False):
        try:
            backbone = build(info, path, size)
            finite = all(weight.isfinite().all() for weight in backbone.parameters())
            if not (finite and math.isfinite(backbone.logit_scale)):
                raise ValueError("some of them are infinite or not a number")
        # A damaged file can fail in any way, in any of three libraries.
        except Exception as error:
            raise InputError(
                f"The weights in {info.file or info.weights_id} do not load into {info.name}: "
                f"{_cause(error)}. Give a state dict of that architecture, as a .safetensors "
                "file or saved by torch.save.",
                key="backbone.weights",
            ) from error
    return backbone


def _build_clip(info: BackboneInfo, path: str, size: int) -> Backbone:
    if info.name == "tiny":
        clip = _empty_clip(TINY_CONFIG, size)
        weights = with_whole_vocabulary(load_state_dict(path))
        resize_pos_embed(weights, clip)
        clip.load_state_dict(weights)
    else:
        clip = _empty_clip(open_clip_configs()[info.architecture], size)
        open_clip.load_checkpoint(clip, path, strict=True, weights_only=True)
    pretrained = open_clip.get_pretrained_cfg(info.architecture, info.tag or "")
    mean = pretrained.get("mean", open_clip.OPENAI_DATASET_MEAN)
    std = pretrained.get("std", open_clip.OPENAI_DATASET_STD)
    image = ImageTower(clip.visual, mean, std)
    return Backbone(image, TextTower(clip), clip.logit_scale.exp().item(), _identity(info, size))


def _build_dinov2(info: BackboneInfo, path: str, size: int) -> Backbone:
    image = ImageTower(build_dinov2(load_state_dict(path), size), IMAGENET_MEAN, IMAGENET_STD)
    return Backbone(image, SentenceTower(), _UNALIGNED_LOGIT_SCALE, _identity(info, size))


def _empty_clip(config: Config, size: int) -> Any:
    # Skipping the random initialisation saves seconds, and leaves torch's generator alone.
    with torch.device("meta"):
        clip = open_clip.CLIP(
            **config | {"vision_cfg": config["vision_cfg"] | {"image_size": size}}
        )
    return clip.to_empty(device="cpu")


def _identity(info: BackboneInfo, size: int) -> str:
    return f"{info.architecture} {info.weights_id} {size}"


@contextmanager
def _checkpoint(info: BackboneInfo) -> Iterator[str]:
    if info.file:
        with local_copy(info.file) as path:
            yield path
    else:
        yield _download(info)


def _download(info: BackboneInfo) -> str:
    try:
        if info.tag is None:
            return hf_hub_download(DINOV2_REPOSITORY, "model.safetensors")
        return open_clip.download_pretrained(
            open_clip.get_pretrained_cfg(info.architecture, info.tag)
        )
    # The hub's client and its HTTP library raise errors that share no base.
    except Exception as error:
        raise DownloadError(
            f"Cannot download the weights {info.weights_id}: {_cause(error)}. Check that this "
            "machine reaches the Hugging Face hub, or set backbone.weights to a copy of the file.",
            key="backbone.weights",
        ) from error


def _cause(error: Exception) -> str:
    # torch's own message would advise loading the file without restrictions.
    if isinstance(error, pickle.UnpicklingError) or "weights_only" in str(error):
        return "the file is not a checkpoint of plain tensors, and vcl runs no code from files"
    if isinstance(error, KeyError):
        return f"there is no tensor named {error}"
    return textwrap.shorten(str(error) or type(error).__name__, 240, placeholder=" …").rstrip(".!")
