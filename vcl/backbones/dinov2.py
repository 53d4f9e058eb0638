"""DINOv2's weights, in transformers' layout, mapped into open_clip's `VisionTransformer`."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from open_clip.transformer import VisionTransformer
from torch import Tensor, nn

_WIDTH, _DEPTH, _HEADS, _PATCH = 384, 12, 6, 14
_BLOCK_LAYERS = {
    "ln_1": "norm1",
    "attn.out_proj": "attention.output.dense",
    "ln_2": "norm2",
    "mlp.c_fc": "mlp.fc1",
    "mlp.c_proj": "mlp.fc2",
}


def build_dinov2(weights: dict[str, Tensor], size: int) -> Any:
    with torch.device("meta"):
        visual = VisionTransformer(
            image_size=size,
            patch_size=_PATCH,
            width=_WIDTH,
            layers=_DEPTH,
            heads=_HEADS,
            mlp_ratio=4,
            ls_init_value=1.0,
            output_dim=_WIDTH,
            no_ln_pre=True,
            norm_layer=partial(nn.LayerNorm, eps=1e-6),
        )
    visual.proj = None
    visual.to_empty(device="cpu").load_state_dict(_rename(weights, size // _PATCH))
    return visual


def _rename(weights: dict[str, Tensor], side: int) -> dict[str, Tensor]:
    positions = weights["embeddings.position_embeddings"][0].float()
    # open_clip's patch embedding has no bias. Adding it to every patch's position is the same.
    patch_bias = weights["embeddings.patch_embeddings.projection.bias"]
    patch_positions = _resize(positions[1:], side) + patch_bias
    state = {
        "conv1.weight": weights["embeddings.patch_embeddings.projection.weight"],
        "class_embedding": weights["embeddings.cls_token"].flatten(),
        "positional_embedding": torch.cat([positions[:1], patch_positions]),
        "ln_post.weight": weights["layernorm.weight"],
        "ln_post.bias": weights["layernorm.bias"],
    }
    for index in range(_DEPTH):
        ours, theirs = f"transformer.resblocks.{index}", f"encoder.layer.{index}"
        for number in (1, 2):
            state[f"{ours}.ls_{number}.gamma"] = weights[f"{theirs}.layer_scale{number}.lambda1"]
        for kind in ("weight", "bias"):
            for our_layer, their_layer in _BLOCK_LAYERS.items():
                state[f"{ours}.{our_layer}.{kind}"] = weights[f"{theirs}.{their_layer}.{kind}"]
            qkv = [f"{theirs}.attention.attention.{p}.{kind}" for p in ("query", "key", "value")]
            state[f"{ours}.attn.in_proj_{kind}"] = torch.cat([weights[name] for name in qkv])
    return state


def _resize(positions: Tensor, side: int) -> Tensor:
    """Interpolate a square of positions as transformers does. open_clip's way would antialias."""
    grid = positions.T.unflatten(1, (math.isqrt(len(positions)), -1))
    return F.interpolate(grid[None], size=(side, side), mode="bicubic")[0].flatten(1).T
