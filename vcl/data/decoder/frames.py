"""Chosen frames of a video as upright RGB, by PyAV or decord, and their resizing."""

import contextlib
import io
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from vcl.data.clips import Clip, frames_of
from vcl.data.video import BadVideo, DeepFrames, checksum, checksum_at

# FFmpeg's numbers of colour matrices. Its scaler refuses the others, such as YCgCo.
_BT601, _BT2020, _BT2020_CONSTANT = 6, 9, 10
_CONVERTIBLE = {0, 1, 2, 4, 5, _BT601, 7, _BT2020}


def open_video(file: IO[bytes]) -> tuple[InputContainer, av.VideoStream]:
    # A playlist under a video's name would otherwise make FFmpeg open whatever it lists.
    options = {"protocol_whitelist": "none"}
    container = av.open(file, "r", options=options, metadata_errors="ignore")
    for stream in container.streams.video:
        is_cover_art = stream.disposition & av.stream.Disposition.attached_pic
        if stream.codec_context is not None and not is_cover_art:
            if stream.format is not None and _is_deep(stream.format):
                with container:
                    raise DeepFrames.of(stream.format.name)
            stream.thread_count = 1
            return container, stream
    container.close()
    raise BadVideo("undecodable: it has no video stream in a known codec")


def _is_deep(pixel_format: av.VideoFormat) -> bool:
    """Cameras write colour in up to 12 bits, and fill that range. Sensors fill a part of theirs."""
    bits = [channel.bits for channel in pixel_format.components]
    is_grey = len(bits) < 3
    return max(bits, default=8) > (8 if is_grey else 12)


def decode_packets(packets: Iterable[av.Packet], stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """A stream may start between keyframes. Players skip what does not decode there."""
    started = False
    for packet in packets:
        if packet.stream is stream:
            started = started or packet.is_keyframe
            with contextlib.suppress(*() if started else [av.FFmpegError]):
                yield from stream.decode(packet)


class Upright:
    """Turns a video's frames into RGB, at the size and in the orientation of its first frame."""

    def __init__(self, first: av.VideoFrame, size: tuple[int, int] | None = None) -> None:
        self._reformatter = VideoReformatter()
        self._width, self._height = size or (first.width, first.height)
        self._matrix = (1, 0, 0, 1)
        if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d, *_ = struct.unpack("9i", bytes(matrix))
            self._matrix = (a, b, c, d)

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        if frame.colorspace not in _CONVERTIBLE:
            frame.colorspace = _BT2020 if frame.colorspace == _BT2020_CONSTANT else _BT601
        rgb = self._reformatter.reformat(frame, self._width, self._height, "rgb24", threads=1)
        pixels = rgb.to_ndarray()
        # The matrix shows the pixel (x, y) at (ax + cy, bx + dy): a rotation, and maybe a mirror.
        a, b, c, d = self._matrix
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def pyav_frames(file: IO[bytes], wanted: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Decode in order and never seek, since timestamps lie. Only wanted frames are converted."""
    container, stream = open_video(file)
    last = max(wanted)
    with container:
        for index, frame in enumerate(decode_packets(container.demux(stream), stream)):
            if index == 0:
                upright = Upright(frame)
            if index in wanted:
                yield index, upright(frame)
            if index == last:
                return
    raise BadVideo(f"it ends before frame {last}")


def decord_frames(
    content: bytes, wanted: Collection[int], checksums: bytes
) -> Iterator[tuple[int, np.ndarray]]:
    """Seek to each frame, and check that it is the one that PyAV decoded in order.

    decord gives wrong frames without an error, after some keyframes of open-GOP H.264 and HEVC
    for instance. This also raises whatever decord does, or `ImportError` without it.
    """
    import decord

    reader = decord.VideoReader(io.BytesIO(content), num_threads=1)
    for index in sorted(wanted):
        pixels = reader.get_batch([index]).asnumpy()[0]
        if pixel_checksum(pixels) != checksum_at(checksums, index):
            raise BadVideo(f"decord's frame {index} is not PyAV's")
        yield index, pixels


def pixel_checksum(pixels: np.ndarray) -> bytes:
    # Frames of one colour have the same bytes whichever way they are turned.
    return checksum(np.ascontiguousarray(pixels).data, len(pixels))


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


def cut_clips(content: bytes, clips: Sequence[Clip], checksums: bytes | None) -> list[np.ndarray]:
    """Each clip as an array (T, H, W, 3), from one pass: decord's with checksums, else PyAV's."""
    if checksums:
        open_video(io.BytesIO(content))[0].close()  # decord would take any pixel format.
        return assemble(clips, decord_frames(content, frames_of(clips), checksums))
    return assemble(clips, pyav_frames(io.BytesIO(content), frames_of(clips)))


def assemble(clips: Sequence[Clip], frames: Iterable[tuple[int, np.ndarray]]) -> list[np.ndarray]:
    """The clips, from each of their frames once."""
    resized = {}
    for index, pixels in frames:
        for scaling in {(size, squash) for indices, size, squash in clips if index in indices}:
            resized[index, scaling] = resize(pixels, *scaling)
    return [
        np.stack([resized[index, (size, squash)] for index in indices])
        for indices, size, squash in clips
    ]
