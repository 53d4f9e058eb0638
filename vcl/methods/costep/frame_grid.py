"""Many small frames as one image, so that an image tower can attend across time."""

import math
from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from vcl.data.views import View


def tile_view(view: View, frames: int) -> View:
    """The view whose frames, tiled, just cover one frame of `view`."""
    return replace(view, frames=frames, size=math.ceil(view.size / math.isqrt(frames)))


def frame_grid(tiles: Tensor, size: int) -> Tensor:
    """(videos, size, size, 3) from (videos, side², tile, tile, 3), in reading order."""
    videos, frames, tile, _, channels = tiles.shape
    side = math.isqrt(frames)
    rows = tiles.unflatten(1, (side, side)).transpose(2, 3)
    grid = rows.reshape(videos, side * tile, side * tile, channels)
    if side * tile == size:
        return grid
    planes = grid.movedim(-1, 1).float()
    return F.interpolate(planes, size, mode="bilinear", antialias=True).movedim(1, -1)
