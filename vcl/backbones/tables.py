"""Writes what planning cannot ask of open_clip and timm: python -m vcl.backbones.tables

Importing either would load torch. Tests fail when a table differs from the installed library.
"""

import json

import open_clip
import timm
import torch

from vcl.backbones.open_clip.spec import TAGS_FILE, plain_vits
from vcl.backbones.timm.model import plain_patch_size
from vcl.backbones.timm.spec import VITS_FILE


def open_clip_tags() -> dict[str, dict[str, bool]]:
    return {
        name: {
            tag: open_clip.get_pretrained_cfg(name, tag).get("quick_gelu", False) for tag in tags
        }
        for name in plain_vits()
        if not name.endswith("-quickgelu")
        and (tags := open_clip.list_pretrained_tags_by_model(name))
    }


def timm_vits() -> dict[str, int]:
    names = timm.list_models(module=["vision_transformer", "deit"])
    with torch.device("meta"):
        patches = {name: plain_patch_size(timm.create_model(name)) for name in names}
    return {name: patch for name, patch in patches.items() if patch}


if __name__ == "__main__":
    TAGS_FILE.write_text(json.dumps(open_clip_tags(), indent=1) + "\n")
    VITS_FILE.write_text(json.dumps(timm_vits(), indent=1) + "\n")
