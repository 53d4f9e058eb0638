"""open_clip's architectures and tags, without importing it: that would load torch."""

import importlib.util
import json
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import content_hash
from vcl.errors import InputError, did_you_mean

Config = dict[str, Any]

OPENAI_MODELS = {"clip-vit-b16": "ViT-B-16-quickgelu", "clip-vit-b32": "ViT-B-32-quickgelu"}
TAGS_FILE = Path(__file__).with_name("tags.json")
"""For each architecture, its tags and whether they need QuickGELU. `tables.py` writes it."""

# Any other key, such as a pooling type or a timm model, asks for a forward pass that is not ours.
_PLAIN_BLOCKS = {"layers", "width", "mlp_ratio", "ls_init_value"}
_PLAIN_KEYS = {
    "vision_cfg": _PLAIN_BLOCKS | {"image_size", "patch_size", "head_width"},
    "text_cfg": _PLAIN_BLOCKS | {"context_length", "vocab_size", "heads"},
}


@cache
def open_clip_configs() -> dict[str, Config]:
    package = importlib.util.find_spec("open_clip")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'open_clip'", name="open_clip")
    files = sorted(Path(package.origin).with_name("model_configs").glob("*.json"))
    return {file.stem: json.loads(file.read_bytes()) for file in files}


def plain_vits() -> list[str]:
    """Those whose towers are CLIP's: a ViT read at its class token, and a causal transformer."""
    return [
        name
        for name, config in open_clip_configs().items()
        if config.keys() - {"embed_dim", "quick_gelu"} == _PLAIN_KEYS.keys()
        and all(config[tower].keys() <= keys for tower, keys in _PLAIN_KEYS.items())
        and isinstance(config["vision_cfg"]["layers"], int)
    ]


def describe(name: str, weights: str | None) -> BackboneInfo:
    architecture = OPENAI_MODELS.get(name, name)
    if architecture not in plain_vits():
        raise InputError(
            f"backbone.name is {name}, which is not a ViT with a class token and CLIP's own text "
            "tower. Give a Hugging Face id instead, such as google/siglip-base-patch16-224.",
            key="backbone.name",
        )
    file = tag = None
    if weights and (not re.fullmatch(r"[\w-]+", weights) or os.path.isfile(weights)):
        file = weights
    else:
        default = "openai" if name in OPENAI_MODELS else None
        tag = _find_tag(name, architecture, weights or default)
    vision = open_clip_configs()[architecture]["vision_cfg"]
    return BackboneInfo(
        name=name,
        source="open_clip",
        architecture=architecture,
        weights_id=content_hash(file) if file else f"{architecture}/{tag}",
        size=vision["image_size"],
        patch=vision["patch_size"],
        aligned=True,
        tag=tag,
        file=file,
    )


def _find_tag(name: str, architecture: str, wanted: str | None) -> str:
    tags = json.loads(TAGS_FILE.read_bytes()).get(architecture.removesuffix("-quickgelu"), {})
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
