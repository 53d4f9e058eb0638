"""The `Clips` of the method interface, with no loader, store or cache behind them."""

from dataclasses import dataclass

import torch

from vcl.backbones.backbone import Backbone


@dataclass
class FromPixels:
    """A subclass gives `pixels`."""

    backbone: Backbone

    @torch.no_grad()
    def features(self, kind, view):
        return getattr(self.backbone.encode(self.pixels(view)), kind)

    @torch.no_grad()
    def tokens(self, block, view):
        tower, pixels = self.backbone.image, self.pixels(view)
        return tower.lower(tower.embed(pixels.flatten(0, 1)), block).unflatten(0, pixels.shape[:2])

    @torch.no_grad()
    def frozen(self, name, view, compute):
        return compute(self.pixels(view))
