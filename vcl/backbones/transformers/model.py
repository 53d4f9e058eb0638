"""Loads a model through transformers, and regroups its modules as our towers."""

import math
import os
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from typing import Any

import safetensors.torch
import torch
import transformers
from torch import Tensor, nn

from vcl.backbones.backbone import Towers
from vcl.backbones.blocks import Block, Scale
from vcl.backbones.hub import config_folder
from vcl.backbones.image_tower import IMAGENET_MEAN, IMAGENET_STD, ImageTower, PixelNorm
from vcl.backbones.info import BackboneInfo
from vcl.backbones.text_tower import TextTower

_DINOV2_SMALL = {"hidden_size": 384, "num_attention_heads": 6, "patch_size": 14}
_DINOV2_POSITIONS = "embeddings.position_embeddings"


def build(info: BackboneInfo, path: str, size: int) -> Towers:
    transformers.logging.disable_progress_bar()
    if info.name == "dinov2-small":
        normalise = PixelNorm(size, IMAGENET_MEAN, IMAGENET_STD)
        return Towers(_image_only(_load_dinov2_small(path), normalise))
    # The pooler of a ViT is no part of its classifier, and most checkpoints lack it.
    options = {"add_pooling_layer": False} if info.architecture == "vit" else {}
    return _towers(info, _load(transformers.AutoModel, path, **options), path, size)


def build_random(info: BackboneInfo, size: int) -> Towers:
    if info.name == "dinov2-small":
        model = transformers.Dinov2Model(transformers.Dinov2Config(**_DINOV2_SMALL))
        return Towers(_image_only(model, PixelNorm(size, IMAGENET_MEAN, IMAGENET_STD)))
    folder = config_folder(info)
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    model = transformers.AutoModel.from_config(config, dtype=torch.float32)
    return _towers(info, model, folder, size)


def _towers(info: BackboneInfo, model: Any, path: str, size: int) -> Towers:
    normalise = PixelNorm(size, *_pixel_statistics(path))
    if not info.aligned:
        return Towers(_image_only(model, normalise))
    towers = _clip if info.architecture == "clip" else _siglip
    return Towers(*towers(model, normalise, _load_tokenizer(path)), model.logit_scale.exp().item())


def _load(model_class: Any, folder: str | None, **options: Any) -> Any:
    # It would warn of an unused classifier, and only warn of a tensor that is missing.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        model, report = model_class.from_pretrained(
            folder,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    if report["missing_keys"]:
        raise KeyError(min(report["missing_keys"]))
    if report["mismatched_keys"]:
        raise ValueError(f"{min(report['mismatched_keys'])[0]} has the wrong shape")
    return model


def _load_dinov2_small(path: str) -> Any:
    """From its weights alone, since `backbone.weights` may stand in for the hub."""
    file = os.path.join(path, "model.safetensors") if os.path.isdir(path) else path
    if file.endswith(".safetensors"):
        weights = safetensors.torch.load_file(file)
    else:
        from open_clip.factory import load_state_dict

        weights = load_state_dict(file)
    # Fine-tuning at another size leaves another grid of positions.
    size = _DINOV2_SMALL["patch_size"] * math.isqrt(weights[_DINOV2_POSITIONS].shape[1] - 1)
    config = transformers.Dinov2Config(**_DINOV2_SMALL, image_size=size, use_mask_token=False)
    return _load(transformers.Dinov2Model, None, config=config, state_dict=weights)


def _pixel_statistics(folder: str) -> tuple[Sequence[float], Sequence[float]]:
    """For pixels from 0 to 1."""
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    brightest = 255 * processor.rescale_factor if processor.do_rescale else 255
    mean, std = (torch.tensor(it).double().expand(3) / brightest for it in (mean, std))
    return mean.tolist(), std.tolist()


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
    vision, embeddings = model.vision_model, model.vision_model.embeddings
    image = ImageTower(
        map(_clip_block, vision.encoder.layers),
        normalise=normalise,
        patches=embeddings.patch_embedding,
        class_token=embeddings.class_embedding,
        positions=_positions(
            embeddings, embeddings.patch_embedding, normalise.size, class_tokens=1
        ),
        first_norm=vision.pre_layrnorm,
        last_norm=vision.post_layernorm,
        projection=model.visual_projection.weight.T,
    )
    return image, _text(model.text_model, model.text_projection, tokenizer, causal=True)


def _siglip(model: Any, normalise: PixelNorm, tokenizer: Any) -> tuple[ImageTower, TextTower]:
    vision, embeddings = model.vision_model, model.vision_model.embeddings
    if model.config.model_type == "siglip2":
        patches, positions = _naflex_on_squares(embeddings, normalise.size)
    else:
        patches = embeddings.patch_embedding
        positions = _positions(embeddings, patches, normalise.size, class_tokens=0)
    vision.head.register_forward_pre_hook(_lay_out_length_first)
    image = ImageTower(
        map(_clip_block, vision.encoder.layers),
        normalise=normalise,
        patches=patches,
        positions=positions,
        last_norm=vision.post_layernorm,
        pool=vision.head,
    )
    return image, _text(model.text_model, model.text_model.head, tokenizer, causal=False)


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
