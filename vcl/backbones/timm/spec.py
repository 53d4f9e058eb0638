"""What a timm config says of a model, read as plain JSON."""

import json
from pathlib import Path
from typing import Any

from vcl.backbones.info import BackboneInfo, OtherSizes
from vcl.backbones.transformers.spec import DINOV2_PATCHES_ACROSS
from vcl.errors import InputError

VITS_FILE = Path(__file__).with_name("vits.json")
"""The architectures whose blocks vcl can run, with their patch sizes. `tables.py` writes it."""


def describe(name: str, config: dict[str, Any], **weights: Any) -> BackboneInfo:
    """`weights` are the fields that say which weights these are."""
    architecture, arguments = config["architecture"], config.get("model_args") or {}
    pretrained = config.get("pretrained_cfg", config)
    channels, *sides = pretrained.get("input_size", (3, 224, 224))
    if channels != 3 or sides[0] != sides[1]:
        raise InputError(
            f"{name} takes inputs of shape {[channels, *sides]}, but frames are square and RGB.",
            key="backbone.name",
        )
    patch = json.loads(VITS_FILE.read_bytes()).get(architecture)
    patch = patch and arguments.get("patch_size", patch)
    size = sides[0] - sides[0] % (patch or 1)
    other_sizes: OtherSizes = "untested"
    if pretrained.get("fixed_input_size") and not patch:
        other_sizes = "impossible"
    # Built for one size and saved for another, so it stretched its positions in training.
    elif arguments.get("img_size", sides) not in (sides, sides[0]):
        other_sizes = "tolerated"
    if "dinov2" in architecture and patch:
        size, other_sizes = DINOV2_PATCHES_ACROSS * patch, "tolerated"
    return BackboneInfo(
        name=name,
        source="timm",
        architecture=architecture,
        size=size,
        other_sizes=other_sizes,
        patch=patch,
        aligned=False,
        **weights,
    )
