"""How figures move: functions from time, 0 to 1, to the pose of each figure."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Pose(NamedTuple):
    """Lengths are shares of the frame's side, and y points down."""

    x: float = 0.5
    y: float = 0.5
    radius: float = 0.2
    angle: float = 0.0
    """In degrees, clockwise from pointing right."""
    opacity: float = 1.0


Motion = Callable[[float], list[Pose]]


def between(start: Pose, end: Pose) -> Motion:
    return lambda time: [Pose(*(a + time * (b - a) for a, b in zip(start, end, strict=True)))]


def to_and_fro(start: Pose, end: Pose, trips: float) -> Motion:
    one_way = between(start, end)
    return lambda time: one_way(abs(math.sin(math.pi * trips * time)))


def orbit(distance: float, radius: float) -> Motion:
    """One clockwise lap around the centre, from the top."""

    def motion(time: float) -> list[Pose]:
        turn = math.tau * time
        return [Pose(0.5 + distance * math.sin(turn), 0.5 - distance * math.cos(turn), radius)]

    return motion


def together(*motions: Motion) -> Motion:
    return lambda time: [pose for motion in motions for pose in motion(time)]
