"""Drawing figures on a background."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from vcl.data.shapes.motions import Pose

SIZE = 48
"""Side of a picture in pixels."""

_OVERSAMPLING = 2  # Pillow's polygons have jagged edges, so we draw large and shrink.
_CANVAS = SIZE * _OVERSAMPLING

COLOURS = {
    "red": (235, 70, 60),
    "orange": (245, 155, 45),
    "yellow": (235, 230, 75),
    "green": (75, 210, 90),
    "blue": (80, 150, 250),
    "purple": (195, 105, 240),
}

# Outlines are complex numbers, so that one product turns and scales them.
_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 21))
FIGURES = {
    "ball": _CIRCLE,
    "ring": np.concatenate([_CIRCLE, 0.6 * _CIRCLE[::-1]]),
    "box": 0.8 * np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]),
    "bar": np.array([1.1 + 0.27j, -1.1 + 0.27j, -1.1 - 0.27j, 1.1 - 0.27j]),
    "cross": np.outer(1j ** np.arange(4), [1.1 - 0.27j, 1.1 + 0.27j, 0.27 + 0.27j]).ravel(),
    "arrow": np.array([1.15, -0.9 + 0.75j, -0.55, -0.9 - 0.75j]),
}


def background(tint: np.ndarray, stripes: float, random: np.random.RandomState) -> Image.Image:
    """A colour near `tint`, crossed by one wave of light with about `stripes` crests."""
    direction, phase = random.uniform(0, 2 * np.pi, 2)
    along = np.linspace(0, 2 * np.pi * stripes, _CANVAS, dtype=np.float32)
    wave = np.sin(np.add.outer(along * np.sin(direction), along * np.cos(direction)) + phase)
    pixels = tint + random.uniform(-15, 15, 3) + 14 * wave[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def shade(colour: str, random: np.random.RandomState) -> tuple[int, ...]:
    """A random shade of a named colour."""
    return tuple((COLOURS[colour] + random.randint(-20, 21, 3)).clip(0, 255).tolist())


def draw(
    ground: Image.Image, figure: str, colour: tuple[int, ...], poses: Iterable[Pose]
) -> np.ndarray:
    """One picture, (SIZE, SIZE, 3) uint8."""
    canvas = ground.copy()
    pen = ImageDraw.Draw(canvas, "RGBA")
    for pose in poses:
        turn = pose.radius * np.exp(1j * np.radians(pose.angle))
        outline = _CANVAS * (complex(pose.x, pose.y) + turn * FIGURES[figure])
        pen.polygon(outline.view(float).tolist(), fill=(*colour, round(255 * pose.opacity)))
    return np.asarray(canvas.reduce(_OVERSAMPLING))
