"""The towers of an open_clip `CLIP`, which already has the layout that our forward pass runs."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import open_clip
import torch
from open_clip.model import resize_pos_embed
from torch import Tensor

from vcl.backbones.backbone import Towers
from vcl.backbones.checkpoint import Tensors, find_model, load_into, read_tensors
from vcl.backbones.image_tower import ImageTower, PixelNorm
from vcl.backbones.info import BackboneInfo
from vcl.backbones.open_clip.spec import Config, open_clip_configs
from vcl.backbones.text_tower import TextTower


def build(info: BackboneInfo, path: str, size: int) -> Towers:
    clip = empty_clip(open_clip_configs()[info.architecture], size)
    weights = find_model(read_tensors([path]), clip.state_dict())
    load_clip(clip, weights)
    if info.file and info.other_sizes == "untested":
        side = math.isqrt(len(weights["visual.positional_embedding"]) - 1)
        info.check_trained_at(side * clip.visual.conv1.stride[0], size)
    pretrained = open_clip.get_pretrained_cfg(info.architecture, info.tag or "")
    return towers_of(clip, **{key: pretrained[key] for key in ("mean", "std") if key in pretrained})


def build_random(info: BackboneInfo, size: int) -> Towers:
    return towers_of(random_clip(open_clip_configs()[info.architecture], size))


def load_clip(clip: Any, weights: Tensors) -> None:
    # Some runs save the scale as a vector of one.
    weights = weights | {"logit_scale": weights["logit_scale"].squeeze()}
    resize_pos_embed(weights, clip)
    load_into(clip, weights)


def random_clip(config: Config, size: int) -> Any:
    return open_clip.CLIP(**config | {"vision_cfg": config["vision_cfg"] | {"image_size": size}})


def empty_clip(config: Config, size: int) -> Any:
    # Skipping the random initialisation saves seconds.
    with torch.device("meta"):
        clip = random_clip(config, size)
    return clip.to_empty(device="cpu")


def towers_of(
    clip: Any,
    mean: Sequence[float] = open_clip.OPENAI_DATASET_MEAN,
    std: Sequence[float] = open_clip.OPENAI_DATASET_STD,
) -> Towers:
    return Towers(image_tower(clip, mean, std), text_tower(clip), clip.logit_scale.exp().item())


def image_tower(clip: Any, mean: Sequence[float], std: Sequence[float]) -> ImageTower:
    visual = clip.visual
    return ImageTower(
        visual.transformer.resblocks,
        normalise=PixelNorm(visual.image_size[0], mean, std),
        patches=visual.conv1,
        class_token=visual.class_embedding,
        positions=visual.positional_embedding,
        first_norm=visual.ln_pre,
        last_norm=visual.ln_post,
        projection=visual.proj,
    )


def text_tower(clip: Any) -> TextTower:
    return TextTower(
        clip.transformer.resblocks,
        tokenize=partial(_tokenize, len(clip.positional_embedding)),
        causal=True,
        words=clip.token_embedding,
        positions=clip.positional_embedding,
        last_norm=clip.ln_final,
        projection=clip.text_projection,
    )


def _tokenize(length: int, text: str) -> Tensor:
    ids = open_clip.tokenize(text, context_length=length)[0]
    return ids[: ids.argmax() + 1]  # The end-of-text token has the highest id.
