"""A full decode, which finds a video's true length, any damage, and whether decord suits it."""

import av
import numpy as np
from av.container import InputContainer

from vcl.data.decoder.frames import Upright, decord_frames, open_video, pixel_checksum
from vcl.data.video import BadVideo, DecodeReport

MAX_SIDE = 8192
MAX_ASPECT = 32
# decord seeks, but is slow to open. PyAV gets through a shorter video sooner by decoding it all.
DECORD_MIN_FRAMES = 600
_TRIED_FRAMES = 12
_SLACK_FRAMES = 3


def examine(content: bytes, try_decord: bool) -> DecodeReport:
    container, stream = open_video(content)
    with container:
        _check_size(stream.width, stream.height)
        try_decord = try_decord and stream.frames >= DECORD_MIN_FRAMES
        extent, checksums, count = _Extent(container, stream), bytearray(), 0
        try:
            for packet in container.demux():
                extent.add(packet)
                if packet.stream is not stream:
                    continue
                for frame in stream.decode(packet):
                    _check_size(frame.width, frame.height)
                    if count == 0:
                        upright = Upright(frame)
                    # The first is always converted, to prove that its pixel format can be.
                    if count == 0 or try_decord:
                        checksums += pixel_checksum(upright(frame))
                    count += 1
            damage = extent.shortfall(count)
        except av.FFmpegError as error:
            damage = extent.shortfall(count) if extent.ends_mid_frame else None
            damage = damage or f"damaged: decoding fails after {count} frames ({error.strerror})"
    if not count:
        raise BadVideo("undecodable: no frame decodes")
    suits = try_decord and not damage and _suits_decord(content, bytes(checksums), count)
    return DecodeReport(count, damage, bytes(checksums) if suits else None)


def _check_size(width: int, height: int) -> None:
    long, short = max(width, height), min(width, height)
    if long > MAX_SIDE or long > MAX_ASPECT * short:
        raise BadVideo(
            f"too large: its frames are {width}×{height}, and a side may be at most "
            f"{MAX_SIDE} pixels and {MAX_ASPECT} times the other"
        )


def _suits_decord(content: bytes, checksums: bytes, length: int) -> bool:
    """This only spares reads a vain attempt. Each read checks its own frames."""
    spread = np.linspace(0, length - 1, _TRIED_FRAMES, dtype=int).tolist()
    try:
        list(decord_frames(content, spread, checksums))
    except Exception:  # Absent, or failing in one of its many ways.
        return False
    return True


class _Extent:
    """How far a file's packets reach, against what its header promises.

    Counts alone would condemn sound files: an MP4 may have an edit list, and an AVI dropped
    frames. So a file is cut off if it lacks packets and also ends early.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._packets = 0
        self._video_end = self._end = 0.0
        self.ends_mid_frame = False

    def add(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        start = packet.pts if packet.pts is not None else packet.dts or 0
        end = (start + (packet.duration or 0)) * float(packet.time_base or 0)
        self._end = max(self._end, end)
        if packet.stream is self._stream:
            self._packets += 1
            self._video_end = max(self._video_end, end)
            self.ends_mid_frame = packet.is_corrupt

    def shortfall(self, decoded: int) -> str | None:
        """In what way the file is cut off, if it is."""
        declared = self._stream.frames
        reached, promised = self._seconds()
        slack = _SLACK_FRAMES * reached / max(self._packets, 1)
        if promised > reached + slack:
            if not declared:
                return f"cut off: it ends after {reached:.1f} of the {promised:.1f} s in its header"
            if self._packets < declared:
                return f"cut off: {decoded} frames decode, of the {declared} in its header"
        return f"cut off: it ends within a frame, after {decoded}" if self.ends_mid_frame else None

    def _seconds(self) -> tuple[float, float]:
        stream, formats = self._stream, self._container.format.name.split(",")
        tick = float(stream.time_base or 0)
        if "avi" in formats:  # FFmpeg shortens the duration of a cut AVI, but keeps its count.
            return self._video_end, stream.frames * tick
        if "mp4" in formats:
            return self._video_end - (stream.start_time or 0) * tick, (stream.duration or 0) * tick
        if "matroska" in formats:  # The duration is that of the longest stream.
            return self._end, (self._container.duration or 0) / av.time_base
        return self._video_end, 0.0  # FFmpeg only estimates the duration of the rest.
