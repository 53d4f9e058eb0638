"""Calls a user's function, and checks that it returns what its spec says."""

import pkgutil
from typing import Any

import open_clip
import torch
from torch import nn

from vcl.backbones.backbone import Towers
from vcl.backbones.clip_tower import ClipTower
from vcl.backbones.image_tower import FeatureTower, ImageTower, PixelNorm
from vcl.backbones.open_clip.model import towers_of
from vcl.backbones.own.spec import BackboneSpec
from vcl.backbones.own.text import OwnTextTower
from vcl.backbones.timm.model import plain_patch_size, vit_tower
from vcl.errors import InputError

_PROBE = ["a photo"]


def build(spec: BackboneSpec, path: str | None, size: int) -> Towers:
    # Every worker must build the same model, whatever part of it is random.
    torch.default_generator.manual_seed(0)
    model, *encoders = _modules(spec, pkgutil.resolve_name(spec.model)(size, path))
    model, normalise = model.float().cpu().eval(), PixelNorm(size, spec.mean, spec.std)
    if spec.aligned and not spec.text:
        return _clip_towers(spec, model, normalise)
    image = _image_tower(spec, model, normalise)
    text = OwnTextTower(encoders[0], aligned=spec.aligned) if spec.text else None
    if text and text.aligned and text.feature_width != image.feature_width:
        raise _unfit(
            spec,
            f"gives features of width {image.feature_width}, and its text encoder of width "
            f"{text.feature_width}, so they are not aligned",
        )
    return Towers(image, text)


def _modules(spec: BackboneSpec, built: Any) -> list[nn.Module]:
    is_pair = isinstance(built, tuple | list) and len(built) == 2
    if is_pair != spec.text:
        problem = "a pair, but its spec lacks" if is_pair else "no text encoder, but its spec has"
        raise _unfit(spec, f"returns {problem} text=True")
    modules = list(built) if is_pair else [built]
    for module in modules:
        if not isinstance(module, nn.Module):
            raise _unfit(spec, f"returns a {type(module).__name__}, not a torch module")
    return modules


def _image_tower(
    spec: BackboneSpec, model: nn.Module, normalise: PixelNorm
) -> ImageTower | FeatureTower:
    if spec.frames:
        return ClipTower(model, normalise, spec.frames)
    if not spec.patch:
        return FeatureTower(model, normalise)
    if plain_patch_size(model) != spec.patch:
        raise _unfit(
            spec,
            f"is not a timm VisionTransformer with plain attention and patches of {spec.patch}. "
            "Without `patch` in its spec, it serves the methods that need only features",
        )
    return vit_tower(model, normalise)


def _clip_towers(spec: BackboneSpec, clip: nn.Module, normalise: PixelNorm) -> Towers:
    """open_clip has many options that our forward pass lacks, so the two are compared."""
    problem = f"is not an open_clip CLIP for {normalise.size} pixels with the plain ViT-* layout"
    if not isinstance(clip, open_clip.CLIP):
        raise _unfit(spec, problem)
    pixels = torch.randint(256, (1, normalise.size, normalise.size, 3))
    try:
        towers = towers_of(clip, spec.mean, spec.std)
        assert towers.text
        ids = open_clip.tokenize(_PROBE, context_length=clip.context_length)
        torch.testing.assert_close(
            (towers.image(pixels), towers.text(_PROBE)),
            (clip.encode_image(normalise(pixels)), clip.encode_text(ids)),
            atol=1e-3,
            rtol=1e-3,
        )
    except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
        raise _unfit(spec, problem) from error
    return towers


def _unfit(spec: BackboneSpec, problem: str) -> InputError:
    return InputError(f"The model of the backbone {spec.name} {problem}.", key="backbone.name")
