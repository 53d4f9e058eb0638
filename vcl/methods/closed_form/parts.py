"""A clip as one vector: its mean feature, and then the parts that tell how it moves."""

from itertools import accumulate
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from vcl.backbones.backbone import Backbone
from vcl.backbones.motion import FLOW_WIDTH, STILL, cosine_basis
from vcl.data.views import View
from vcl.devices import beside
from vcl.methods.closed_form.options import ClosedFormSettings, Part
from vcl.methods.interface import Clips

_MOTION: tuple[Literal["changes", "flow"], ...] = ("changes", "flow")


class Parts:
    """Which parts a method has, and where. The mean is there even if it has no weight."""

    def __init__(
        self, settings: ClosedFormSettings, backbone: Backbone, view: View, mean_width: int
    ) -> None:
        has_grid = backbone.patch_width > 0
        settings._check_motion(view.frames, has_grid)
        self.given = settings.weights(view.frames, has_grid)
        """The weights that are `auto` or above 0."""
        self.has_motion = any(kind in self.given for kind in _MOTION)
        if not self.has_motion and self.given.get("mean") == "auto":
            self.given["mean"] = 1.0
        self._view, self._terms = view, min(settings.temporal_terms, view.frames - 1)
        known: dict[Part, int] = {
            "temporal": self._terms * backbone.feature_width,
            "changes": backbone.patch_width,
            "flow": FLOW_WIDTH,
        }
        widths: dict[Part, int] = {"mean": mean_width}
        widths |= {part: width for part, width in known.items() if part in self.given}
        ends = zip(widths.items(), accumulate(widths.values()), strict=True)
        self.columns = {part: slice(end - width, end) for (part, width), end in ends}
        self.width = sum(widths.values())

    def join(self, mean: Tensor, clips: Clips) -> Tensor:
        """(videos, width). Each part after the mean has unit length, or is zero."""
        parts = [mean]
        if "temporal" in self.columns:
            parts.append(temporal_terms(clips.features("frames", self._view), self._terms))
        parts += [clips.features(kind, self._view) for kind in _MOTION if kind in self.columns]
        return torch.cat(parts, dim=1)


def temporal_terms(frames: Tensor, count: int) -> Tensor:
    """(videos, count × width): Σ_t f_t cos(πk(t + ½)/T) for k = 1…count, each of unit length.

    f is the normalised `frames`, (videos, T, width). Odd terms change sign if a clip is reversed.
    T times have only T − 1 terms. Any more are zero, as when a video model merges its frames.
    """
    cosines = beside(frames, cosine_basis(count + 1, frames.shape[1])[1:])
    return F.normalize(cosines @ F.normalize(frames, dim=-1), dim=-1, eps=STILL).flatten(1)
