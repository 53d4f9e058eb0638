"""How the first two releases' reading of a backbone differed from today's.

As a program it takes a backbone's record on standard input, and prints the difference as JSON.
"""

import json
import sys
from pathlib import Path

import torch

from vcl.backbones.audit import ADAPTER_LEFT_OUT
from vcl.backbones.catalog import RECORD
from vcl.backbones.checkpoint import Misfit
from vcl.backbones.copies import weights_path
from vcl.backbones.folders import has_adapter
from vcl.backbones.info import BackboneInfo
from vcl.backbones.loading import load_backbone
from vcl.errors import InputError


def misreading(info: BackboneInfo) -> str | None:
    """A checkpoint that today's rule refuses counts as misread."""
    with weights_path(info, None) as path:
        folder = Path(path or "")
        if not info.file and has_adapter(folder):
            return ADAPTER_LEFT_OUT
        try:
            load_backbone(info, info.size)
        except InputError as error:
            if not isinstance(error.__cause__, Misfit):
                raise
            return str(error.__cause__)
        if info.source == "timm":
            return _by_timm(folder, info)
        return None if info.file else _by_transformers(folder)


def _by_transformers(folder: Path) -> str | None:
    from vcl.backbones.transformers.pixels import load_processor, was_given_unit_pixels

    wrong_range = was_given_unit_pixels(load_processor(str(folder)))
    return "it takes pixels from 0 to 1, and was given 0 to 255" if wrong_range else None


@torch.no_grad()
def _by_timm(folder: Path, info: BackboneInfo) -> str | None:
    import timm

    from vcl.backbones.timm.model import load_model

    with torch.random.fork_rng(devices=[]):
        then = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
        now = load_model(info, folder).eval()
        image = torch.randn(1, *then.pretrained_cfg["input_size"])
    same = torch.equal(then(image), now(image))
    return None if same else "some of its weights were left random, or it was pooled otherwise"


if __name__ == "__main__":
    try:
        print(json.dumps(misreading(RECORD.validate_json(sys.stdin.buffer.read()))))
    except InputError as refusal:
        sys.exit(str(refusal))
