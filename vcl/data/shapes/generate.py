"""Making one video of `shapes`, from nothing but its name."""

import io

import av
import numpy as np

from vcl.data.shapes.actions import ACTIONS, FRAMES, VERSION, Action
from vcl.data.shapes.drawing import COLOURS, SIZE, background, draw, shade
from vcl.data.shapes.motions import Pose
from vcl.seeds import derive_seed


def video_bytes(name: str, path: str) -> bytes:
    """The file at `path`, which is `subset/action/number.avi`, in the data set `name`."""
    _, action, _ = path.split("/")
    return _encode(film(name, ACTIONS[action], derive_seed(VERSION, name, path)))


def film(name: str, action: Action, seed: int) -> np.ndarray:
    """One take of an action in the look of the data set `name`, (FRAMES, SIZE, SIZE, 3) uint8."""
    random = _random(seed)
    ground = background(*_look(name), random)
    colour = shade(random.choice(list(COLOURS)), random)
    right, down = random.uniform(-0.08, 0.08, 2)
    zoom, tilt = random.uniform(0.85, 1.15), random.uniform(-15, 15)
    start, end, pace = random.uniform(0, 0.15), random.uniform(0.85, 1), random.uniform(0.75, 1.35)

    def place(pose: Pose) -> Pose:
        x, y, radius, angle, opacity = pose
        return Pose(x + right, y + down, radius * zoom, angle + tilt, opacity)

    times = start + (end - start) * np.linspace(0, 1, FRAMES) ** pace
    frames = [draw(ground, action.figure, colour, map(place, action.motion(t))) for t in times]
    return np.stack(frames[::-1] if action.backwards else frames)


def _look(name: str) -> tuple[np.ndarray, float]:
    """The tint and the number of stripes that a data set's backgrounds share."""
    if name == "shapes":
        return np.array([35, 35, 40]), 0.7
    random = _random(derive_seed(VERSION, name))
    return random.permutation([30, 70, 110]), random.uniform(2, 5)


def _random(seed: int) -> np.random.RandomState:
    # NumPy promises the same numbers in every release for RandomState, but not for Generator.
    return np.random.RandomState(divmod(seed, 2**32))


def _encode(frames: np.ndarray) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="avi") as container:
        # Lossless, so that the pixels depend neither on FFmpeg's version nor on the frames' order.
        stream = container.add_stream("huffyuv", rate=12)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = SIZE, SIZE, "rgb24"
        stream.codec_context.thread_count = 1
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
