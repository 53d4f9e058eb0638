"""Which frames a view takes from a video, and where they are cropped."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vcl.data.video import Video
from vcl.data.views import Augmentation, View
from vcl.seeds import derive_seed

PIXELS_VERSION = 3
"""In the key of every cached clip and feature. Raise it when a video gives other pixels."""


class Clip(NamedTuple):
    """Frames that are resized but not cropped, which is how they are cached."""

    indices: tuple[int, ...]
    size: int | None = None
    squash: bool = False

    def key(self, video: Video) -> str:
        return (
            f"clip-{PIXELS_VERSION}/{video.content_hash}/{self.size}/{self.squash}/{self.indices}"
        )


def frames_of(clips: Iterable[Clip]) -> set[int]:
    return {index for clip in clips for index in clip.indices}


def segment_centres(length: int, count: int) -> tuple[int, ...]:
    """Frame i is floor((i + 0.5) · length / count), so a short video repeats frames."""
    return tuple([(2 * segment + 1) * length // (2 * count) for segment in range(count)])


def choose_clip(video: Video, view: View, augmentation: Augmentation | None) -> Clip:
    if augmentation and augmentation.random_frames:
        # A random instant in each segment, in steps of 1 / view.frames of a frame.
        length = video.frames
        indices = tuple(
            (segment * length + _draw(video, augmentation, f"frame {segment}", length))
            // view.frames
            for segment in range(view.frames)
        )
    else:
        indices = segment_centres(video.frames, view.frames)
    return Clip(indices, view.size, view.resize == "squash")


def crop(frames: np.ndarray, video: Video, augmentation: Augmentation | None) -> np.ndarray:
    """The largest square of frames (T, H, W, 3). All frames share one crop and one flip."""
    _, height, width, _ = frames.shape
    size, spare = min(height, width), abs(height - width)
    start = spare // 2
    if augmentation and augmentation.random_crop:
        start = _draw(video, augmentation, "crop", spare + 1)
    window = slice(start, start + size)
    square = frames[:, window] if height > width else frames[:, :, window]
    if augmentation and augmentation.flip and _draw(video, augmentation, "flip", 2):
        return square[:, :, ::-1]
    return square


def _draw(video: Video, augmentation: Augmentation, purpose: str, choices: int) -> int:
    return derive_seed(augmentation.seed, purpose, video.content_hash) % choices
