import json
from pathlib import Path

from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import content_hash

TINY_CONFIG = json.loads(Path(__file__).with_name("config.json").read_bytes())
TINY_WEIGHTS = Path(__file__).with_name("weights.safetensors")


def describe(weights: str | None) -> BackboneInfo:
    file, vision = weights or str(TINY_WEIGHTS), TINY_CONFIG["vision_cfg"]
    return BackboneInfo(
        name="tiny",
        source="tiny",
        architecture="tiny",
        weights_id=content_hash(file),
        size=vision["image_size"],
        other_sizes="tolerated",
        patch=vision["patch_size"],
        aligned=True,
        file=file,
    )
