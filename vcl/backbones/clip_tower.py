"""A video model, whose frames cannot be encoded apart."""

from typing import Any

import torch
from torch import Tensor, nn

from vcl.backbones.image_tower import FeatureTower, PixelNorm


class ClipTower(FeatureTower):
    """`model` takes normalised clips (videos, frames, 3, size, size).

    It returns features (videos, width), or a pair of those and (videos, times, width).
    """

    def __init__(
        self, model: nn.Module, normalise: PixelNorm, frames: int, feature_width: int | None = None
    ) -> None:
        self.frames = frames
        super().__init__(model, normalise, feature_width)

    def forward(self, pixels: Tensor, **options: Any) -> Tensor:
        raise ValueError(
            f"This backbone is a video model. It takes clips of {self.frames} frames, and no "
            "stills. Call clips.features(kind, view), or backbone.encode(clips.pixels(view))."
        )

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The features of clips (videos, frames, size, size, 3) of 0 to 255, and of their times."""
        if pixels.shape[1:] != (self.frames, self.size, self.size, 3):
            raise ValueError(
                f"Expected clips of shape (videos, {self.frames}, {self.size}, {self.size}, 3), "
                f"not {tuple(pixels.shape)}."
            )
        clips = self.normalise(pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])
        rows = self._lowered(lambda: _clip_then_times(self.model(clips), len(clips))).float()
        return rows[:, 0], rows[:, 1:]

    def _measure_width(self) -> int:
        clip, _ = self.encode(torch.zeros(1, self.frames, self.size, self.size, 3))
        return clip.shape[1]


def _clip_then_times(output: object, videos: int) -> Tensor:
    """(videos, 1 + times, width). A model that gives only the clip's feature has one time."""
    match output:
        case Tensor(ndim=2) as clip if len(clip) == videos:
            return torch.stack([clip, clip], dim=1)
        case Tensor(ndim=2) as clip, Tensor(ndim=3) as times:
            if clip.shape == (videos, times.shape[2]) and len(times) == videos:
                return torch.cat([clip[:, None], times], dim=1)
    parts = output if isinstance(output, tuple | list) else [output]
    found = " and ".join(str(getattr(part, "shape", type(part).__name__)) for part in parts)
    raise ValueError(
        "the model should return features (videos, width), or a pair of those and (videos, "
        f"times, width), but for {videos} video{'s' * (videos > 1)} returns {found}"
    )
