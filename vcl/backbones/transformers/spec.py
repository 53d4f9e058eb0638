"""What a transformers config says of a model, read as plain JSON."""

import importlib.util
import math
from typing import Any

from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import content_hash
from vcl.errors import InputError, import_extra

DINOV2_SMALL = "facebook/dinov2-small"

# A saved config leaves out the values that are its class's defaults.
VISION_DEFAULTS = {
    "clip": {"image_size": 224, "patch_size": 32},
    "siglip": {"image_size": 224, "patch_size": 16},
    "siglip2": {"num_patches": 256, "patch_size": 16},
    "dinov2": {"patch_size": 14},
    "dinov2_with_registers": {"patch_size": 16},
    "vit": {"image_size": 224, "patch_size": 16},
}
VIDEO_DEFAULTS = {
    "xclip": {"image_size": 224, "num_frames": 8},
    "videomae": {"image_size": 224, "num_frames": 16},
    "timesformer": {"image_size": 224, "num_frames": 8},
    "vivit": {"image_size": 224, "num_frames": 32},
    "vjepa2": {"crop_size": 256, "frames_per_clip": 64},
}
"""The size, and then the frames."""
TWO_TOWERS = ("clip", "siglip", "siglip2")
# It was trained on crops of several sizes. Its config gives the largest, which few use.
DINOV2_PATCHES_ACROSS = 16


def describe(name: str, config: dict[str, Any], **weights: Any) -> BackboneInfo:
    """`weights` are the fields that say which weights these are."""
    family = config.get("model_type")
    if family not in (families := [*VISION_DEFAULTS, *VIDEO_DEFAULTS]):
        raise InputError(
            f"{name} has the model_type {family}, but vcl loads {', '.join(families)} "
            "and timm's models. For another, write a vcl.BackboneSpec and pass it with --code.",
            key="backbone.name",
        )
    check_installed(name, ["transformers", *(["sentencepiece"] if family == "siglip" else [])])
    vision = config.get("vision_config") or config
    if family in VIDEO_DEFAULTS:
        return _describe_video_model(name, family, vision, **weights)
    vision = VISION_DEFAULTS[family] | vision
    patch, is_dinov2 = vision["patch_size"], family.startswith("dinov2")
    if is_dinov2:
        size = patch * DINOV2_PATCHES_ACROSS
    elif family == "siglip2":  # NaFlex, which was trained at many sizes.
        size = patch * math.isqrt(vision["num_patches"])
    else:
        size = vision["image_size"]
    if not isinstance(size, int) or not isinstance(patch, int):
        raise InputError(
            f"{name} has the image_size {size} and the patch_size {patch}, but frames are square. "
            "Each must be one number.",
            key="backbone.name",
        )
    only_images = any(map(is_classifier, config.get("architectures") or ()))
    return BackboneInfo(
        name=name,
        source="transformers",
        architecture=family,
        # Some SigLIPs ignore a margin that is narrower than a patch: 384 pixels in patches of 14.
        size=size - size % patch,
        other_sizes="tolerated" if is_dinov2 or family == "siglip2" else "untested",
        patch=patch,
        aligned=family in TWO_TOWERS and not only_images,
        **weights,
    )


def _describe_video_model(
    name: str, family: str, vision: dict[str, Any], **weights: Any
) -> BackboneInfo:
    shape = {key: vision.get(key, default) for key, default in VIDEO_DEFAULTS[family].items()}
    for key, value in shape.items():
        if not isinstance(value, int) or value < 1:
            raise InputError(
                f"{name} has the {key} {value}, which must be one number from 1.",
                key="backbone.name",
            )
    if vision.get("attention_type") == "space_only":
        raise InputError(
            f"{name} has the attention_type space_only, for which transformers gives no feature "
            "of a clip. Wrap it in a vcl.BackboneSpec that pools its frames.",
            key="backbone.name",
        )
    size, frames = shape.values()
    return BackboneInfo(
        name=name,
        source="transformers",
        architecture=family,
        size=size,
        other_sizes="impossible",
        patch=None,
        frames=frames,
        aligned=family == "xclip",
        **weights,
    )


def describe_dinov2_small(file: str | None) -> BackboneInfo:
    """Its ids are older than commits in ids, and planning it needs no hub."""
    weights_id = content_hash(file) if file else DINOV2_SMALL
    return describe("dinov2-small", {"model_type": "dinov2"}, weights_id=weights_id, file=file)


def is_classifier(model_class: str) -> bool:
    """CLIP's and SigLIP's have no text tower."""
    return model_class.endswith(("ForImageClassification", "ForVideoClassification"))


def check_installed(name: str, modules: list[str]) -> None:
    for module in modules:
        # Importing transformers takes seconds, so it is tried only to word the error.
        if importlib.util.find_spec(module) is None:
            try:
                import_extra(module, "transformers", purpose=name)
            except InputError as error:
                raise InputError(str(error), key="backbone.name") from error
