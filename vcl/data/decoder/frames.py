"""Chosen frames of a video as upright RGB, by PyAV or decord, and their resizing."""

import io
import struct
from collections.abc import Collection, Iterator, Sequence

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from vcl.data.clips import Clip
from vcl.data.video import BadVideo


def open_video(content: bytes) -> tuple[InputContainer, av.VideoStream]:
    # A playlist under a video's name would otherwise make FFmpeg open whatever it lists.
    options = {"protocol_whitelist": "none"}
    container = av.open(io.BytesIO(content), "r", options=options, metadata_errors="ignore")
    for stream in container.streams.video:
        is_cover_art = stream.disposition & av.stream.Disposition.attached_pic
        if stream.codec_context is not None and not is_cover_art:
            stream.thread_count = 1
            return container, stream
    container.close()
    raise BadVideo("undecodable: it has no video stream in a known codec")


class Upright:
    """Turns a video's frames into RGB, at the size and in the orientation of its first frame."""

    def __init__(self, first: av.VideoFrame) -> None:
        self._reformatter = VideoReformatter()
        self._width, self._height = first.width, first.height
        self._matrix = (1, 0, 0, 1)
        if first.rotation:
            a, b, _, c, d, *_ = struct.unpack("9i", bytes(first.side_data["DISPLAYMATRIX"]))
            self._matrix = (a, b, c, d)

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        rgb = self._reformatter.reformat(frame, self._width, self._height, "rgb24", threads=1)
        pixels = rgb.to_ndarray()
        # The matrix shows the pixel (x, y) at (ax + cy, bx + dy): a rotation, and maybe a mirror.
        a, b, c, d = self._matrix
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def pyav_frames(content: bytes, wanted: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Decode in order and never seek, since timestamps lie. Only wanted frames are converted."""
    container, stream = open_video(content)
    last = max(wanted)
    with container:
        for index, frame in enumerate(container.decode(stream)):
            if index == 0:
                upright = Upright(frame)
            if index in wanted:
                yield index, upright(frame)
            if index == last:
                return
    raise BadVideo(f"it ends before frame {last}")


def decord_frames(
    content: bytes, wanted: Collection[int], length: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Seek to each frame. This raises whatever decord does, or `ImportError` without it."""
    import decord

    reader = decord.VideoReader(io.BytesIO(content), num_threads=1)
    if len(reader) != length:
        raise ValueError(f"decord finds {len(reader)} frames of {length}")
    for index in sorted(wanted):
        yield index, reader.get_batch([index]).asnumpy()[0]


def resize(pixels: np.ndarray, size: int | None, squash: bool) -> np.ndarray:
    """Scale the short side to `size`, or both sides. Pillow's bilinear filter is antialiased."""
    if size is None:
        return pixels
    height, width, _ = pixels.shape
    scale = size / min(height, width)
    target = (size, size) if squash else (round(width * scale), round(height * scale))
    if target == (width, height):
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(target, Image.Resampling.BILINEAR))


def cut_clips(
    content: bytes, clips: Sequence[Clip], length: int, use_decord: bool
) -> list[np.ndarray]:
    """Each clip as an array (T, H, W, 3), all from one pass over the video."""
    wanted = {index for indices, _, _ in clips for index in indices}
    frames = decord_frames(content, wanted, length) if use_decord else pyav_frames(content, wanted)
    resized = {}
    for index, pixels in frames:
        for scaling in {(size, squash) for indices, size, squash in clips if index in indices}:
            resized[index, scaling] = resize(pixels, *scaling)
    return [
        np.stack([resized[index, (size, squash)] for index in indices])
        for indices, size, squash in clips
    ]
