"""Loads a model through timm. A plain ViT gets our forward pass, and any other keeps its own."""

import inspect
import json
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers import Attention, PatchEmbed
from timm.models import vision_transformer
from torch import Tensor, nn

from vcl.backbones.backbone import Towers
from vcl.backbones.blocks import Block
from vcl.backbones.checkpoint import Tensors, find_model, load_into, read_tensors
from vcl.backbones.folders import CONFIG, has_adapter, model_weights
from vcl.backbones.hub import config_folder
from vcl.backbones.image_tower import FeatureTower, ImageTower, PixelNorm
from vcl.backbones.info import BackboneInfo
from vcl.backbones.peft.merge import merge_adapter

_BEFORE_POOLING = (
    "patch_embed",
    "cls_token",
    "reg_token",
    "pos_embed",
    "norm_pre",
    "blocks",
    "norm",
)


def build(info: BackboneInfo, path: str, size: int) -> Towers:
    return _towers(info, load_model(info, Path(path)), size)


def build_random(info: BackboneInfo, size: int) -> Towers:
    return _towers(info, _create(info, Path(config_folder(info))), size)


def load_model(info: BackboneInfo, folder: Path) -> Any:
    """Without a classifier, timm's own loader would leave a missing tensor random."""
    model = _create(info, folder)
    needed, spare = model.state_dict(), _classifier_prefixes(model)
    weights = find_model(read_tensors(model_weights(folder)), needed)
    load_into(model, _with_present_names(weights, model), spare)
    if has_adapter(folder):
        merge_adapter(model, folder, spare)
    return model


def _classifier_prefixes(model: Any) -> tuple[str, ...]:
    """The layers that lead to the classifier's last one, and hold nothing that features need."""
    names = model.pretrained_cfg.get("classifier") or ()
    paths = [name.split(".") for name in ([names] if isinstance(names, str) else names)]
    prefixes = [f"{'.'.join(path[: end + 1])}." for path in paths for end in range(len(path))]
    needed = model.state_dict()
    return tuple(start for start in prefixes if not any(name.startswith(start) for name in needed))


def _create(info: BackboneInfo, folder: Path) -> Any:
    config, options = json.loads((folder / CONFIG).read_bytes()), {}
    # timm records the pooling of a fine-tuned model here, and does not read it back.
    if not info.name.startswith("timm/") and "global_pool" not in (config.get("model_args") or {}):
        options["global_pool"] = config.get("global_pool")
    return timm.create_model(f"local-dir:{folder}", num_classes=0, **options)


def _with_present_names(weights: Tensors, model: Any) -> Tensors:
    """timm converts its earlier layouts, and those of the models' authors."""
    source = inspect.getmodule(timm.models.model_entrypoint(model.pretrained_cfg["architecture"]))
    convert = getattr(source, "checkpoint_filter_fn", None)
    # Its own layout is left alone, since it would stretch a tensor of the wrong shape.
    if convert is None or model.state_dict().keys() <= weights.keys():
        return weights
    return convert(weights, model)


def _towers(info: BackboneInfo, model: Any, size: int) -> Towers:
    normalise = PixelNorm(size, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    return Towers(vit_tower(model, normalise) if info.patch else FeatureTower(model, normalise))


def plain_patch_size(model: Any) -> int | None:
    """None unless the model computes what `vit_tower` would."""
    plain = (
        type(model) is vision_transformer.VisionTransformer
        and type(model.patch_embed) is PatchEmbed
        and isinstance(model.patch_embed.norm, nn.Identity)
        and model.pos_embed is not None
        and bool(model.global_pool)
        and all(map(_is_plain_block, model.blocks))
    )
    return model.patch_embed.patch_size[0] if plain else None


def _is_plain_block(block: Any) -> bool:
    if type(block) is not vision_transformer.Block or type(block.attn) is not Attention:
        return False
    norms = (block.attn.q_norm, block.attn.k_norm, block.attn.norm)
    return block.attn.gate is None and all(isinstance(norm, nn.Identity) for norm in norms)


def vit_tower(model: Any, normalise: PixelNorm) -> ImageTower:
    """Takes the model apart. The features are those that its classifier would read."""
    if plain_patch_size(model) is None:
        raise ValueError("it is not a timm VisionTransformer with plain attention")
    model.set_input_size(img_size=(normalise.size, normalise.size))
    positions, leading = model.pos_embed[0], model.num_prefix_tokens
    if model.no_embed_class:
        positions = torch.cat([positions.new_zeros(leading, model.embed_dim), positions])
    first = int(model.has_class_token)
    at_class_token = model.global_pool == "token" and isinstance(model.fc_norm, nn.Identity)
    return ImageTower(
        [*map(_block, model.blocks)],
        normalise=normalise,
        patches=model.patch_embed.proj,
        class_token=model.cls_token.flatten() if first else None,
        registers=model.reg_token[0] + positions[first:leading] if leading > first else None,
        positions=torch.cat([positions[:first], positions[leading:]]),
        first_norm=model.norm_pre,
        last_norm=model.norm,
        pool=None if at_class_token else _Pool(model),
    )


def _block(block: Any) -> Block:
    return Block(
        norms=(block.norm1, block.norm2),
        qkv=(block.attn.qkv,),
        out=block.attn.proj,
        heads=block.attn.num_heads,
        mlp=block.mlp,
        scales=(block.ls1, block.ls2),
    )


class _Pool(nn.Module):
    """What is left of the model once the tower has its other parts: any of timm's poolings."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        for name in (*_BEFORE_POOLING, "head"):
            delattr(model, name)
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model.forward_head(tokens, pre_logits=True)
