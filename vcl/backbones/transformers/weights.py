"""Builds a transformers model from its config, and fills it by the rule of `checkpoint`."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key
from transformers.initialization import no_init_weights

from vcl.backbones.checkpoint import Misfit, Tensors, find_model, load_into, read_tensors
from vcl.backbones.folders import ADAPTER_CONFIG, has_adapter, model_weights
from vcl.backbones.info import BackboneInfo
from vcl.backbones.peft.merge import merge_adapter
from vcl.backbones.peft.spec import PeftAdapter
from vcl.backbones.transformers.spec import TWO_TOWERS, is_classifier

_DINOV2_PATCH, _DINOV2_POSITIONS = 14, "embeddings.position_embeddings"
# It stands for hidden patches in pretraining, and no patch is hidden here.
_MASK_TOKEN = ("embeddings.mask_token",)
# An adapter of a classifier may name a whole CLIP or SigLIP as its base.
_TEXT_SIDE = ("text_model.", "text_projection.", "visual_projection.")
# What only a video model's pretraining runs, besides a `decoder`.
_PRETRAINING = ("mask_token", "predictor.")
# These families' classifiers pool the tokens with a part that lies beside the model.
_POOLING = {"videomae": "fc_norm", "vjepa2": "pooler"}


def create_model(info: BackboneInfo, folder: Path, *, has_pooling: bool = False) -> Any:
    """A classifier's `_POOLING` part becomes an attribute of the model."""
    # It warns of SigLIP's own defaults for token ids, which no tower reads.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    finally:
        transformers.logging.set_verbosity(verbosity)
    if info.architecture in TWO_TOWERS and not info.aligned:
        config = config.vision_config
    # The pooler of a ViT is no part of its classifier, and most checkpoints lack it.
    options = {"add_pooling_layer": False} if info.architecture in ("vit", "vivit") else {}
    pooling = _POOLING.get(info.architecture)
    if pooling and (has_pooling or _is_classifier(config, folder)):
        whole = transformers.AutoModelForVideoClassification.from_config(
            config, dtype=torch.float32
        )
        model = whole.base_model
        setattr(model, pooling, getattr(whole, pooling))
    else:
        model = transformers.AutoModel.from_config(config, dtype=torch.float32, **options)
    if info.architecture == "vjepa2":
        del model.predictor
    return model


def _is_classifier(config: Any, folder: Path) -> bool:
    by_adapter = has_adapter(folder) and PeftAdapter.read(folder / ADAPTER_CONFIG).of_classifier
    return by_adapter or any(map(is_classifier, config.architectures or ()))


def load_model(info: BackboneInfo, folder: Path) -> Any:
    saved = read_tensors(model_weights(folder))
    tensors = _with_pooling_inside(saved, info.architecture)
    with no_init_weights():
        model = create_model(info, folder, has_pooling=tensors.keys() != saved.keys())
    spare = _PRETRAINING if info.frames else ()
    _fill(model, find_model(tensors, model.state_dict(), spare or _TEXT_SIDE), spare)
    if has_adapter(folder):
        merge_adapter(model, folder, spare, rename=_renaming(model))
    return model


def _with_pooling_inside(tensors: Tensors, family: str) -> Tensors:
    """A classifier holds the model under its family's name."""
    if family not in _POOLING:
        return tensors
    beside = re.compile(rf"\b(?={_POOLING[family]}\.)")
    return {beside.sub(f"{family}.", name): tensor for name, tensor in tensors.items()}


def dinov2_small_config(**options: Any) -> Any:
    return transformers.Dinov2Config(
        hidden_size=384, num_attention_heads=6, patch_size=_DINOV2_PATCH, **options
    )


def load_dinov2_small(path: Path) -> Any:
    """From its weights alone, since `backbone.weights` may stand in for the hub."""
    tensors = read_tensors(model_weights(path) if path.is_dir() else [path])
    weights = find_model(tensors, [_DINOV2_POSITIONS])
    # Fine-tuning at another size leaves another grid of positions.
    size = _DINOV2_PATCH * math.isqrt(weights[_DINOV2_POSITIONS].shape[1] - 1)
    with no_init_weights():
        model = transformers.Dinov2Model(dinov2_small_config(image_size=size, use_mask_token=False))
    _fill(model, weights)
    return model


def _fill(model: Any, weights: Tensors, spare: tuple[str, ...] = ()) -> None:
    rename = _renaming(model)
    renamed = {rename(name): tensor for name, tensor in weights.items()}
    if len(renamed) < len(weights):
        raise Misfit("it holds some tensors twice, as two releases of transformers name them")
    # A file has the two halves of DINOv2's SwiGLU as one layer.
    for name in [name for name in renamed if ".weights_in." in name]:
        halves = (name.replace("weights_in", half) for half in ("gate_proj", "up_proj"))
        renamed |= zip(halves, renamed.pop(name).chunk(2), strict=True)
    load_into(model, renamed, (*_MASK_TOKEN, *spare))


def _renaming(model: Any) -> Callable[[str], str]:
    """transformers has renamed its layers, and files keep the earlier names."""
    rules = [rule for rule in get_model_conversion_mapping(model) if type(rule) is WeightRenaming]
    return lambda name: rename_source_key(name, rules, [])[0]
