"""The 40 actions of `shapes`, and the list of its videos."""

import hashlib
import re
from dataclasses import dataclass

from vcl.data.shapes.motions import Motion, Pose, between, orbit, to_and_fro, together
from vcl.data.video import Video

VERSION = 1
"""Stands for the videos' bytes in step ids and caches. Raise it whenever a pixel changes."""

FRAMES = 33
"""Odd, so that evenly sampled frames lie symmetrically in time, however many are taken."""

VIDEOS_PER_CLASS = {"train": 12, "val": 3, "test": 5}


@dataclass(frozen=True)
class Action:
    figure: str
    motion: Motion
    backwards: bool = False


# An entry with two names is a pair: the second action is the first one played backwards.
_SPLITS: dict[str, dict[tuple[str, ...], Action]] = {
    "train": {
        ("ball_rolling_right", "ball_rolling_left"): Action(
            "ball", between(Pose(0.2, 0.72), Pose(0.8, 0.72))
        ),
        ("box_rising", "box_falling"): Action("box", between(Pose(y=0.8), Pose(y=0.2))),
        ("ring_growing", "ring_shrinking"): Action(
            "ring", between(Pose(radius=0.13), Pose(radius=0.4))
        ),
        ("bar_turning_clockwise", "bar_turning_anticlockwise"): Action(
            "bar", between(Pose(radius=0.3), Pose(radius=0.3, angle=150))
        ),
        ("two_balls_meeting", "two_balls_parting"): Action(
            "ball",
            together(
                between(Pose(0.15, radius=0.14), Pose(0.38, radius=0.14)),
                between(Pose(0.85, radius=0.14), Pose(0.62, radius=0.14)),
            ),
        ),
        ("cross_circling_clockwise", "cross_circling_anticlockwise"): Action(
            "cross", orbit(distance=0.26, radius=0.2)
        ),
        ("arrow_climbing_a_slope", "arrow_sliding_down_a_slope"): Action(
            "arrow", between(Pose(0.22, 0.78, 0.24, -45), Pose(0.78, 0.22, 0.24, -45))
        ),
        ("box_fading_in", "box_fading_out"): Action(
            "box", between(Pose(radius=0.3, opacity=0.15), Pose(radius=0.3))
        ),
        ("ball_bouncing",): Action("ball", to_and_fro(Pose(y=0.78), Pose(y=0.25), trips=2)),
        ("arrow_wobbling",): Action(
            "arrow", to_and_fro(Pose(radius=0.3, angle=-130), Pose(radius=0.3, angle=-60), trips=3)
        ),
        ("cross_pulsing",): Action(
            "cross", to_and_fro(Pose(radius=0.18), Pose(radius=0.34), trips=3)
        ),
        ("three_rings_shaking",): Action(
            "ring",
            together(
                *(to_and_fro(Pose(0.4, y, 0.14), Pose(0.58, y, 0.14), 3) for y in (0.2, 0.5, 0.8))
            ),
        ),
    },
    "val": {
        ("ring_drifting_right", "ring_drifting_left"): Action(
            "ring", between(Pose(0.2, 0.3), Pose(0.8, 0.3))
        ),
        ("cross_growing", "cross_shrinking"): Action(
            "cross", between(Pose(radius=0.13, angle=45), Pose(radius=0.4, angle=45))
        ),
        ("two_boxes_stacking", "two_boxes_unstacking"): Action(
            "box",
            together(
                between(Pose(y=0.15, radius=0.16), Pose(y=0.53, radius=0.16)),
                lambda time: [Pose(y=0.8, radius=0.16)],
            ),
        ),
        ("arrow_turning_clockwise", "arrow_turning_anticlockwise"): Action(
            "arrow", between(Pose(radius=0.3), Pose(radius=0.3, angle=180))
        ),
        ("bar_swinging",): Action(
            "bar", to_and_fro(Pose(0.3, 0.4, 0.26, 125), Pose(0.66, 0.4, 0.26, 60), trips=2)
        ),
        ("three_balls_hopping",): Action(
            "ball",
            together(
                *(to_and_fro(Pose(x, 0.8, 0.13), Pose(x, 0.5, 0.13), 3) for x in (0.2, 0.5, 0.8))
            ),
        ),
    },
    "test": {
        ("box_sliding_right", "box_sliding_left"): Action("box", between(Pose(0.2), Pose(0.8))),
        ("ball_approaching", "ball_receding"): Action(
            "ball", between(Pose(y=0.25, radius=0.1), Pose(y=0.6, radius=0.34))
        ),
        ("two_crosses_meeting", "two_crosses_parting"): Action(
            "cross",
            together(
                between(Pose(0.17, 0.17, 0.17), Pose(0.4, 0.4, 0.17)),
                between(Pose(0.83, 0.83, 0.17), Pose(0.6, 0.6, 0.17)),
            ),
        ),
        ("bar_tipping_over", "bar_standing_up"): Action(
            "bar", between(Pose(0.35, 0.52, 0.28, -90), Pose(0.62, 0.78, 0.28, 0))
        ),
        ("ring_bouncing",): Action("ring", to_and_fro(Pose(y=0.78), Pose(y=0.25), trips=2)),
        ("three_arrows_shaking",): Action(
            "arrow",
            together(
                *(to_and_fro(Pose(0.4, y, 0.17), Pose(0.58, y, 0.17), 3) for y in (0.2, 0.5, 0.8))
            ),
        ),
    },
}

ACTIONS = {
    name: Action(action.figure, action.motion, backwards=index == 1)
    for entries in _SPLITS.values()
    for names, action in entries.items()
    for index, name in enumerate(names)
}
CLASS_SPLIT = {
    split: sorted(name for names in entries for name in names) for split, entries in _SPLITS.items()
}
REVERSED_PAIRS = [
    (names[0], names[1]) for entries in _SPLITS.values() for names in entries if len(names) == 2
]


def is_shapes(name: str) -> bool:
    """Whether the name is `shapes` or one of its siblings, `shapes-2` and up."""
    return re.fullmatch(r"shapes(-([2-9]|[1-9][0-9]+))?", name) is not None


def listing(name: str) -> list[tuple[Video, str, str]]:
    """Each video with its class and subset. Nothing is generated, so sizes are given as 0."""
    return [
        (_video(name, f"{subset}/{action}/{number:02}.avi"), action, subset)
        for action in sorted(ACTIONS)
        for subset, count in VIDEOS_PER_CLASS.items()
        for number in range(count)
    ]


def _video(name: str, path: str) -> Video:
    content_hash = hashlib.sha256(f"{VERSION}/{name}/{path}".encode()).hexdigest()
    return Video(path, content_hash, FRAMES, size=0, decoder="pyav")
