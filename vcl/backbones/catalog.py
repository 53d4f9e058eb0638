"""Which backbones exist, and what planning must know about each. Loads no torch."""

import importlib.util
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from vcl.backbones.architectures import Config, is_plain_vit, open_clip_configs, pretrained_tags
from vcl.backbones.weight_files import content_hash
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError, did_you_mean, import_extra

_TINY_FOLDER = Path(__file__).with_name("tiny")
TINY_CONFIG: Config = json.loads((_TINY_FOLDER / "config.json").read_bytes())
TINY_WEIGHTS = _TINY_FOLDER / "weights.safetensors"
DINOV2_REPOSITORY = "facebook/dinov2-small"

_OPENAI_MODELS = {"clip-vit-b16": "ViT-B-16-quickgelu", "clip-vit-b32": "ViT-B-32-quickgelu"}
_OWN_NAMES = [*_OPENAI_MODELS, "dinov2-small", "tiny"]


@dataclass(frozen=True)
class BackboneInfo:
    name: str
    size: int
    """The default side of an input, in pixels."""
    patch: int
    depth: int
    """Blocks in the image tower."""
    aligned: bool
    """Whether image and text features share a space."""
    weights_id: str
    """A hub name, or the hash of a file's content."""
    architecture: str
    """open_clip's name for the model, where it has one."""
    tag: str | None = None
    file: str | None = field(default=None, compare=False)

    def check_size(self, size: int) -> None:
        if size % self.patch:
            nearest = max(round(size / self.patch), 1) * self.patch
            raise InputError(
                f"data.size is {size}, but {self.name} cuts frames into patches of {self.patch} "
                f"pixels. Use a multiple of {self.patch}, such as {nearest}.",
                key="data.size",
            )


def describe_backbone(settings: BackboneSettings) -> BackboneInfo:
    name, weights = settings.name, settings.weights
    if name == "dinov2-small":
        return _describe_dinov2(weights)
    if name == "tiny":
        return _describe_clip(name, name, TINY_CONFIG, file=weights or str(TINY_WEIGHTS))
    architecture = _OPENAI_MODELS.get(name, name)
    config = _find_config(architecture)
    if weights and _names_a_file(weights):
        return _describe_clip(name, architecture, config, file=weights)
    tag = _find_tag(name, architecture, weights or ("openai" if name in _OPENAI_MODELS else None))
    return _describe_clip(name, architecture, config, tag=tag)


def _describe_clip(
    name: str, architecture: str, config: Config, *, tag: str | None = None, file: str | None = None
) -> BackboneInfo:
    vision = config["vision_cfg"]
    return BackboneInfo(
        name,
        size=vision["image_size"],
        patch=vision["patch_size"],
        depth=vision["layers"],
        aligned=True,
        weights_id=content_hash(file) if file else f"{architecture}/{tag}",
        architecture=architecture,
        tag=tag,
        file=file,
    )


def _describe_dinov2(file: str | None) -> BackboneInfo:
    # Importing transformers takes seconds, so it is tried only to word the error.
    if importlib.util.find_spec("transformers") is None:
        try:
            import_extra("transformers", "dinov2", purpose="dinov2-small")
        except InputError as error:
            raise InputError(str(error), key="backbone.name") from error
    return BackboneInfo(
        "dinov2-small",
        size=224,
        patch=14,
        depth=12,
        aligned=False,
        weights_id=content_hash(file) if file else DINOV2_REPOSITORY,
        architecture="dinov2-small",
        file=file,
    )


def _find_config(architecture: str) -> Config:
    configs = open_clip_configs()
    if architecture in configs and is_plain_vit(configs[architecture]):
        return configs[architecture]
    if architecture in configs:
        problem = "which is not a ViT with a class token and CLIP's own text tower."
    else:
        known = [*_OWN_NAMES, *(name for name, config in configs.items() if is_plain_vit(config))]
        problem = f"which is not a known backbone.{did_you_mean(architecture, known)}"
    raise InputError(
        f"backbone.name is {architecture}, {problem} "
        f"Use {', '.join(_OWN_NAMES)}, or an open_clip ViT such as ViT-L-14.",
        key="backbone.name",
    )


def _names_a_file(weights: str) -> bool:
    return not re.fullmatch(r"[\w-]+", weights) or os.path.isfile(weights)


def _find_tag(name: str, architecture: str, wanted: str | None) -> str:
    tags = pretrained_tags(architecture)
    quick_gelu = open_clip_configs()[architecture].get("quick_gelu", False)
    tag = (wanted or "").lower().replace("-", "_")
    if tag not in tags:
        fitting = [known for known, needs in tags.items() if needs == quick_gelu]
        problem = f"has no weights tagged {wanted}" if wanted else "needs backbone.weights"
        choices = f", or one of the tags {', '.join(fitting)}" if fitting else ""
        raise InputError(
            f"{name} {problem}.{did_you_mean(tag, fitting)} "
            f"Give the path or URL of a checkpoint{choices}.",
            key="backbone.weights",
        )
    if tags[tag] != quick_gelu:
        # open_clip only warns of this, and the features are then quietly worse.
        right = architecture.removesuffix("-quickgelu") + ("-quickgelu" if tags[tag] else "")
        raise InputError(
            f"The {tag} weights were trained {'with' if tags[tag] else 'without'} QuickGELU, "
            f"unlike {name}. Set backbone.name to {right}.",
            key="backbone.weights",
        )
    return tag
