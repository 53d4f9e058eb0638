"""The pictures that `tiny` is pretrained on, and their captions.

Figures are placed at random, with no regard to any action, and no caption speaks of motion.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vcl.backbones.tiny.spec import TINY_CONFIG
from vcl.data.shapes.drawing import COLOURS, FIGURES, background, draw, shade
from vcl.data.shapes.motions import Pose

SIZE = TINY_CONFIG["vision_cfg"]["image_size"]
STILLS_PER_SCENE = 9
NO_ANSWER = -1

# Each attribute's captions exclude one another, so they are each other's negatives.
OF_SCENE = {
    "figure": list(FIGURES),
    "colour": [f"something {colour}" for colour in COLOURS],
}
OF_STILL = {
    "x": ["far left", "left", "centre", "right", "far right"],
    "y": ["very top", "top", "middle", "bottom", "very bottom"],
    "size": ["tiny", "small", "medium", "large", "huge"],
    "count": ["one", "two", "three"],
    "spread": ["close together", "apart", "far apart"],
    "slant": ["level", "slanted down", "upright", "slanted up"],
    "tip": ["tip right", "tip down", "tip left", "tip up"],
    "opacity": ["faint", "dim", "bright"],
}
_OF_TILE = ["x", "y", "size", "slant"]
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
_TILE_COLUMNS = [list(OF_STILL).index(attribute) for attribute in _OF_TILE]
# Of a 3×3 grid only the diagonal is described: each further tile adds 19 captions to a batch.
_DESCRIBED_TILES = {2: [0, 1, 2, 3], 3: [0, 4, 8]}


@dataclass(frozen=True)
class Batch:
    pixels: Tensor
    """(N, SIZE, SIZE, 3)"""
    captions: list[list[str]]
    """For each attribute, the captions to choose from."""
    answers: Tensor
    """(N, attributes): which caption is true of each picture, or NO_ANSWER."""


def captions_for(side: int) -> list[list[str]]:
    """The captions of pictures that hold side × side stills."""
    if side == 1:
        return [*OF_SCENE.values(), *OF_STILL.values()]
    return [*OF_SCENE.values()] + [
        [f"{_ORDINALS[tile]} of {side * side} {caption}" for caption in OF_STILL[attribute]]
        for tile in _DESCRIBED_TILES[side]
        for attribute in _OF_TILE
    ]


class Stills:
    """Scenes, each with one background, figure and colour, and several unrelated arrangements."""

    def __init__(self, scenes: int, seed: int) -> None:
        self._random = np.random.RandomState(seed)
        self._pixels = torch.empty(scenes, STILLS_PER_SCENE, SIZE, SIZE, 3, dtype=torch.uint8)
        self._of_scene = torch.empty(scenes, len(OF_SCENE), dtype=torch.long)
        self._of_still = torch.empty(scenes, STILLS_PER_SCENE, len(OF_STILL), dtype=torch.long)
        for scene in range(scenes):
            self._draw_scene(scene)

    def batch(self, count: int, side: int) -> Batch:
        """Pictures that are each tiled from side × side stills of one scene."""
        scenes = torch.from_numpy(self._random.randint(len(self._pixels), size=(count, 1)))
        stills = torch.from_numpy(self._random.randint(STILLS_PER_SCENE, size=(count, side * side)))
        tiles = self._pixels[scenes, stills].unflatten(1, (side, side))
        pixels = shrink(tiles.transpose(2, 3).reshape(count, side * SIZE, side * SIZE, 3))
        answers = self._of_still[scenes, stills]
        if side > 1:
            answers = answers[:, _DESCRIBED_TILES[side]][..., _TILE_COLUMNS]
        answers = torch.cat([self._of_scene[scenes[:, 0]], answers.flatten(1)], dim=1)
        return Batch(pixels, captions_for(side), answers)

    def _draw_scene(self, scene: int) -> None:
        random = self._random
        figure, colour = random.randint(len(FIGURES)), random.randint(len(COLOURS))
        figure_name = list(FIGURES)[figure]
        ground = background(random.uniform(15, 75, 3), random.uniform(0, 2), random)
        picture = partial(draw, ground, figure_name, shade(list(COLOURS)[colour], random))
        stills = [_arrange(random) for _ in range(STILLS_PER_SCENE)]
        self._pixels[scene] = shrink(torch.from_numpy(np.stack([*map(picture, stills)])))
        self._of_scene[scene] = torch.tensor([figure, colour])
        self._of_still[scene] = torch.tensor([_describe(figure_name, poses) for poses in stills])


def _arrange(random: np.random.RandomState) -> list[Pose]:
    count = (1, 1, 1, 1, 2, 2, 3)[random.randint(7)]
    radius = random.uniform(0.1, 0.4 if count == 1 else 0.2)
    angle, opacity = random.uniform(0, 360), min(random.uniform(0.2, 3), 1)
    margin = max(0.12, 0.8 * radius)
    while True:
        places = [complex(*xy) for xy in random.uniform(margin, 1 - margin, (count, 2))]
        if all(abs(a - b) > 1.5 * radius for i, a in enumerate(places) for b in places[:i]):
            return [Pose(place.real, place.imag, radius, angle, opacity) for place in places]


def _describe(figure: str, poses: list[Pose]) -> list[int]:
    """The true caption of each attribute, in the order of OF_STILL."""
    first, places = poses[0], [complex(pose.x, pose.y) for pose in poses]
    centre = sum(places) / len(places)
    spread = max(abs(a - b) for a in places for b in places)
    return [
        _level(centre.real, 0.2, 0.8, 5),
        _level(centre.imag, 0.2, 0.8, 5),
        _level(first.radius, 0.1, 0.38, 5),
        len(poses) - 1,
        _level(spread, 0.2, 0.8, 3) if len(poses) > 1 else NO_ANSWER,
        round(first.angle / 45) % 4 if figure in ("bar", "arrow") else NO_ANSWER,
        round(first.angle / 90) % 4 if figure == "arrow" else NO_ANSWER,
        _level(first.opacity, 0.2, 1, 3),
    ]


def _level(value: float, low: float, high: float, levels: int) -> int:
    return min(max(int(levels * (value - low) / (high - low)), 0), levels - 1)


def shrink(pixels: Tensor) -> Tensor:
    images = pixels.permute(0, 3, 1, 2)
    return F.interpolate(images, (SIZE, SIZE), mode="bilinear", antialias=True).permute(0, 2, 3, 1)
