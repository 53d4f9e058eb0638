"""From a video's bytes to its length and its frames, in decoder processes."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from vcl.data.clips import Clip, segment_centres
from vcl.data.decoder_pool import DecoderLost, ask_decoder
from vcl.data.frame_files import MAX_IMAGE_BYTES, FrameFiles
from vcl.data.video import BadVideo, DecodeReport
from vcl.errors import InputError
from vcl.store.files import Files

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2 * 10**9
TIME_LIMIT = 300.0
_DECORD_TIME_LIMIT = 60.0


@contextlib.contextmanager
def blame_file(files: Files) -> Iterator[None]:
    """Turns a failed read into `BadVideo`, where it is one file's fault."""
    try:
        yield
    except FileNotFoundError:
        raise BadVideo("missing: there is no such file") from None
    except PermissionError:
        if not files.local:  # More likely the credentials than this one file.
            raise
        raise BadVideo("unreadable: permission denied") from None


def checked_size(files: Files, path: str, limit: int) -> int:
    """The size of a file that may be anything. `BadVideo` says why it is not worth reading."""
    size = files.size(path)
    # Reading a pipe or a device would never end.
    if files.local and not os.path.isfile(files.locate(path)):
        raise BadVideo("not a regular file")
    check_file_size(size, limit)
    return size


def check_file_size(size: int, limit: int) -> None:
    if size == 0:
        raise BadVideo("empty: it has 0 bytes")
    if size > limit:
        raise BadVideo(
            f"too large: it has {size / 1e9:.1f} GB, and the limit is {limit / 1e9:g} GB"
        )


def fetch_unchecked(files: Files, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    with blame_file(files):
        checked_size(files, path, limit)
        return files.read(path)


def examine(content: bytes, time_limit: float) -> DecodeReport:
    """Decode a video in full. Raises `BadVideo` or `DecoderLost` if that cannot be done."""
    with contextlib.suppress(DecoderLost):  # decord's hangs and crashes condemn no video.
        return ask_decoder("examine", time_limit, content=content, try_decord=True)
    return ask_decoder("examine", time_limit, content=content, try_decord=False)


def decode_clips(
    content: bytes, clips: Sequence[Clip], checksums: bytes | None
) -> list[np.ndarray]:
    """Several clips of a video from one decode: decord's if its frames fit the checksums."""
    cut = partial(ask_decoder, "cut_clips", content=content, clips=clips)
    if checksums:
        with contextlib.suppress(BadVideo, DecoderLost):  # It may also be absent from this node.
            return cut(_DECORD_TIME_LIMIT, checksums=checksums)
    return cut(TIME_LIMIT, checksums=None)


def read_frames(url: str, frames: int) -> np.ndarray:
    """The frames (T, H, W, 3) that a model would get from a file or a folder, before resizing."""
    files = Files(url)
    try:
        try:
            content = fetch_unchecked(files, "")
        except BadVideo:
            if folder := FrameFiles.among(files.names("")):
                return _read_folder(files, folder, frames)
            raise
        length, damage, checksums = examine(content, TIME_LIMIT)
        if damage:
            log.warning("%s would be excluded from a data set (%s).", url, damage)
        return decode_clips(content, [Clip(segment_centres(length, frames))], checksums)[0]
    except (BadVideo, DecoderLost, PermissionError) as error:
        raise InputError(f"Cannot read the video {url} ({error}).") from None


def _read_folder(files: Files, folder: FrameFiles, frames: int) -> np.ndarray:
    if gap := folder.gap():
        log.warning("%s %s.", files.url, gap)
    names = folder.names()
    clip = Clip(segment_centres(len(names), frames))
    images = {it: fetch_unchecked(files, names[it], MAX_IMAGE_BYTES) for it in set(clip.indices)}
    return ask_decoder("cut_images", TIME_LIMIT, images=images, clips=[clip])[0]
