"""Regroups the modules of a transformers model as our towers."""

from collections import OrderedDict
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from vcl.backbones.backbone import Towers
from vcl.backbones.blocks import Block, Scale
from vcl.backbones.hub import config_folder
from vcl.backbones.image_tower import IMAGENET_MEAN, IMAGENET_STD, ImageTower, PixelNorm
from vcl.backbones.info import BackboneInfo
from vcl.backbones.text_tower import TextTower
from vcl.backbones.transformers.pixels import load_processor, pixel_statistics, video_statistics
from vcl.backbones.transformers.spec import TWO_TOWERS
from vcl.backbones.transformers.video import clip_tower
from vcl.backbones.transformers.weights import (
    create_model,
    dinov2_small_config,
    load_dinov2_small,
    load_model,
)


def build(info: BackboneInfo, path: str, size: int) -> Towers:
    load = load_dinov2_small if info.name == "dinov2-small" else partial(load_model, info)
    return _towers(info, load(Path(path)), path, size)


def build_random(info: BackboneInfo, size: int) -> Towers:
    if info.name == "dinov2-small":
        return _towers(info, transformers.Dinov2Model(dinov2_small_config()), "", size)
    folder = config_folder(info)
    return _towers(info, create_model(info, Path(folder)), folder, size)


def _towers(info: BackboneInfo, model: Any, path: str, size: int) -> Towers:
    if info.frames:
        normalise = PixelNorm(size, *video_statistics(Path(path)))
        return _video_towers(info, model, normalise, path)
    if info.name == "dinov2-small":
        normalise = PixelNorm(size, IMAGENET_MEAN, IMAGENET_STD)
    else:
        normalise = PixelNorm(size, *pixel_statistics(load_processor(path)))
    if info.architecture not in TWO_TOWERS:
        return Towers(_image_only(model, normalise))
    if not info.aligned:
        return Towers(_as_classifier_reads(info.architecture, model, normalise))
    towers = _clip if info.architecture == "clip" else _siglip
    return Towers(*towers(model, normalise, _load_tokenizer(path)), model.logit_scale.exp().item())


def _video_towers(info: BackboneInfo, model: Any, normalise: PixelNorm, path: str) -> Towers:
    assert info.frames
    if not info.aligned:
        return Towers(clip_tower(model, normalise, info.frames))
    text = _text(model.text_model, model.text_projection, _load_tokenizer(path), causal=True)
    return Towers(clip_tower(model, normalise, info.frames), text, model.logit_scale.exp().item())


def _load_tokenizer(folder: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # Without its files, transformers makes one to which every word is unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("the tokenizer has no vocabulary")
    return tokenizer


def _image_only(model: Any, normalise: PixelNorm) -> ImageTower:
    """ViT and DINOv2, which are read at the class token after the final norm."""
    embeddings, is_vit = model.embeddings, model.config.model_type == "vit"
    patches = embeddings.patch_embeddings.projection
    positions = _positions(embeddings, patches, normalise.size, class_tokens=1)
    # Stored fine-tunings of dinov2-small have the patches' bias in their positions.
    positions, patches.bias = torch.cat([positions[:1], positions[1:] + patches.bias]), None
    registers = getattr(embeddings, "register_tokens", None)
    return ImageTower(
        map(_vit_block, model.layers) if is_vit else map(_dinov2_block, model.encoder.layer),
        normalise=normalise,
        patches=patches,
        class_token=embeddings.cls_token.flatten(),
        registers=None if registers is None else registers[0],
        positions=positions,
        last_norm=model.layernorm,
    )


def _clip(model: Any, normalise: PixelNorm, tokenizer: Any) -> tuple[ImageTower, TextTower]:
    vision, projection = model.vision_model, model.visual_projection.weight.T
    image = _clip_image(vision, normalise, last_norm=vision.post_layernorm, projection=projection)
    return image, _text(model.text_model, model.text_projection, tokenizer, causal=True)


def _siglip(model: Any, normalise: PixelNorm, tokenizer: Any) -> tuple[ImageTower, TextTower]:
    head = model.vision_model.head
    head.register_forward_pre_hook(_lay_out_length_first)
    head.attention.register_forward_pre_hook(_fuse, with_kwargs=True)
    image = _siglip_image(model.vision_model, normalise, pool=head)
    return image, _text(model.text_model, model.text_model.head, tokenizer, causal=False)


def _as_classifier_reads(family: str, vision: Any, normalise: PixelNorm) -> ImageTower:
    """It averages the patches, so its training leaves the model's own pooling behind."""
    if family == "clip":
        return _clip_image(vision, normalise, last_norm=nn.Identity(), pool=_MeanOfPatches(1))
    return _siglip_image(vision, normalise, pool=_MeanOfPatches(0))


class _MeanOfPatches(nn.Module):
    def __init__(self, leading_tokens: int) -> None:
        super().__init__()
        self.leading_tokens = leading_tokens

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, self.leading_tokens :].mean(dim=1)


def _clip_image(vision: Any, normalise: PixelNorm, **read_out: Any) -> ImageTower:
    embeddings, patches = vision.embeddings, vision.embeddings.patch_embedding
    return ImageTower(
        map(_clip_block, vision.encoder.layers),
        normalise=normalise,
        patches=patches,
        class_token=embeddings.class_embedding,
        positions=_positions(embeddings, patches, normalise.size, class_tokens=1),
        first_norm=vision.pre_layrnorm,
        **read_out,
    )


def _siglip_image(vision: Any, normalise: PixelNorm, pool: nn.Module) -> ImageTower:
    embeddings, patches = vision.embeddings, vision.embeddings.patch_embedding
    if isinstance(patches, nn.Linear):
        patches, positions = _naflex_on_squares(embeddings, normalise.size)
    else:
        positions = _positions(embeddings, patches, normalise.size, class_tokens=0)
    return ImageTower(
        map(_clip_block, vision.encoder.layers),
        normalise=normalise,
        patches=patches,
        positions=positions,
        last_norm=vision.post_layernorm,
        pool=pool,
    )


def _fuse(_: nn.Module, inputs: tuple[Tensor, ...], options: dict[str, Any]) -> tuple[Any, Any]:
    """Unfused, the gradient of one query is an outer product, which a GPU node must compile."""
    return inputs, options | {"need_weights": False}


def _lay_out_length_first(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """The same values. Otherwise frozen `MultiheadAttention` copies its weights for each token."""
    return inputs[0].transpose(0, 1).contiguous().transpose(0, 1)


def _positions(embeddings: Any, patches: Any, size: int, *, class_tokens: int) -> Tensor:
    count = class_tokens + (size // patches.stride[0]) ** 2
    tokens = torch.empty(1, count, patches.out_channels)
    return embeddings.interpolate_pos_encoding(tokens, size, size)[0]


def _naflex_on_squares(embeddings: Any, size: int) -> tuple[nn.Conv2d, Tensor]:
    """NaFlex embeds flattened patches with a linear layer, which is a convolution."""
    linear, patch = embeddings.patch_embedding, embeddings.patch_size
    patches = nn.Conv2d(3, linear.out_features, patch, stride=patch)
    patches.weight.copy_(linear.weight.unflatten(1, (patch, patch, 3)).permute(0, 3, 1, 2))
    patches.bias = linear.bias
    grid = embeddings.position_embedding.weight.unflatten(
        0, (embeddings.position_embedding_size, -1)
    )
    side = size // patch
    positions = embeddings.resize_positional_embeddings(grid, torch.tensor([[side, side]]), side**2)
    return patches, positions[0]


def _text(text: Any, projection: nn.Linear, tokenizer: Any, *, causal: bool) -> TextTower:
    positions = text.embeddings.position_embedding.weight
    return TextTower(
        map(_clip_block, text.encoder.layers),
        tokenize=partial(_clip_tokens if causal else _siglip_tokens, tokenizer, len(positions)),
        causal=causal,
        words=text.embeddings.token_embedding,
        positions=positions,
        last_norm=text.final_layer_norm,
        projection=projection.weight.T,
        projection_bias=projection.bias,
    )


def _clip_tokens(tokenizer: Any, length: int, text: str) -> Tensor:
    ids = tokenizer(text, truncation=True, max_length=length)["input_ids"]
    return torch.tensor(ids[: ids.index(tokenizer.eos_token_id) + 1])


def _siglip_tokens(tokenizer: Any, length: int, text: str) -> Tensor:
    """It was trained on lower case, padded in full and unmasked. With less padding it guesses."""
    tokens = tokenizer(text.lower(), truncation=True, max_length=length, padding="max_length")
    return torch.tensor(tokens["input_ids"])


def _clip_block(layer: Any) -> Block:
    attention = layer.self_attn
    return Block(
        norms=(layer.layer_norm1, layer.layer_norm2),
        qkv=(attention.q_proj, attention.k_proj, attention.v_proj),
        out=attention.out_proj,
        heads=attention.num_heads,
        mlp=_mlp(layer.mlp),
    )


def _vit_block(layer: Any) -> Block:
    return _block(layer, norms=(layer.layernorm_before, layer.layernorm_after))


def _dinov2_block(layer: Any) -> Block:
    scales = Scale(layer.layer_scale1.lambda1), Scale(layer.layer_scale2.lambda1)
    return _block(layer, norms=(layer.norm1, layer.norm2), scales=scales)


def _block(layer: Any, **parts: Any) -> Block:
    attention = layer.attention
    return Block(
        qkv=(attention.q_proj, attention.k_proj, attention.v_proj),
        out=attention.o_proj,
        heads=attention.num_attention_heads,
        mlp=_mlp(layer.mlp),
        **parts,
    )


def _mlp(mlp: Any) -> nn.Module:
    if not hasattr(mlp, "fc1"):  # SwiGLU, in the largest DINOv2.
        return mlp
    return nn.Sequential(OrderedDict(c_fc=mlp.fc1, gelu=mlp.activation_fn, c_proj=mlp.fc2))
