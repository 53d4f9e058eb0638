"""A small model's folder, saved again in the ways that people do."""

import json
import shutil

import torch
from safetensors.torch import load_file

from tests.backbones.small_models import SIZE, random_pixels
from vcl.backbones.loading import load_backbone
from vcl.config.settings import BackboneSettings

PIXELS = random_pixels(2, SIZE)


def features(name, weights=None):
    settings = BackboneSettings(name=str(name), weights=weights and str(weights))
    return load_backbone(settings, SIZE).image(PIXELS)


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def shifted(state):
    return {name: tensor + 1 for name, tensor in state.items()}


def pickled(original, folder, form):
    """`form` makes a checkpoint of the state dict."""
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(form(load_file(original / "model.safetensors")), folder / "pytorch_model.bin")
    return folder


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
