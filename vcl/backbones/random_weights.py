"""A backbone of the right shape with random weights, for estimates."""

import copy
import importlib
from collections.abc import Sequence

import torch
from torch import Tensor

from vcl.backbones.backbone import Adapters, Backbone, SentenceTower
from vcl.backbones.catalog import Catalog
from vcl.backbones.info import BackboneInfo
from vcl.backbones.loading import load_backbone


class _RandomSentences(SentenceTower):
    """The real one encodes each text once, on the CPU, which no estimate would notice."""

    def forward(self, texts: Sequence[str], adapters: Adapters | None = None) -> Tensor:
        return torch.randn(len(texts), self.feature_width, device=self.no_features.device)


@torch.no_grad()
def random_backbone(info: BackboneInfo, size: int, catalog: Catalog) -> Backbone:
    """A user's own is built by their function, with whatever weights that gives it."""
    if info.source == "own":
        backbone = copy.deepcopy(load_backbone(info, size, catalog))
    else:
        source = importlib.import_module(f"vcl.backbones.{info.source}.model")
        backbone = Backbone(source.build_random(info, size))
    if type(backbone.text) is SentenceTower:
        backbone.text = _RandomSentences()
    return backbone
