import pytest
import torch

from vcl.data.views import View
from vcl.methods.costep.frame_grid import frame_grid, tile_view


def test_frames_are_tiled_in_reading_order():
    tiles = torch.randint(256, (2, 9, 4, 4, 3), generator=torch.Generator().manual_seed(0))
    grid = frame_grid(tiles, 12)
    for frame in range(9):
        top, left = 4 * (frame // 3), 4 * (frame % 3)
        assert torch.equal(grid[:, top : top + 4, left : left + 4], tiles[:, frame])


def test_tiles_that_overshoot_are_scaled_to_the_frame():
    view = tile_view(View(8, 224, "squash"), 25)
    assert view == View(25, 45, "squash")
    shades = torch.arange(0, 250, 10, dtype=torch.uint8)
    grid = frame_grid(shades.view(1, 25, 1, 1, 1).expand(1, 25, 45, 45, 3), 224)
    assert grid.shape == (1, 224, 224, 3)
    assert grid[0, 22::45, 22::45, 0].flatten().tolist() == pytest.approx(shades.tolist(), abs=1e-3)


def test_a_grid_of_one_frame_is_that_frame():
    tiles = torch.arange(48, dtype=torch.uint8).view(1, 1, 4, 4, 3)
    assert torch.equal(frame_grid(tiles, 4), tiles[:, 0])
