"""Fetches what a video's clips need, and makes sure that it is what was imported."""

import contextlib
import hashlib
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from vcl.data.blocks import Blocks, HashedBlocks
from vcl.data.clips import Clip, frames_of
from vcl.data.decode import TIME_LIMIT, decode_clips
from vcl.data.decoder_pool import ask_decoder
from vcl.data.frame_files import FrameFiles
from vcl.data.video import BadVideo, DeepFrames, Video, checksum, checksum_at
from vcl.errors import StepError
from vcl.store.files import Files

log = logging.getLogger(__name__)

_FIX = "Restore it, or import the data set again with `vcl data add --replace`."


class Reader:
    """One video, while its clips are being made."""

    _video: Video

    def fetch(self, clips: Sequence[Clip]) -> None:
        """Do what waiting for storage can be done before a decoder is taken."""

    def decode(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        try:
            return self._decode(clips)
        except DeepFrames as error:  # Earlier releases imported these.
            raise StepError(
                f"{self._video.path} would give blank frames ({error}). Then import the data set "
                "again with `vcl data add --replace`."
            ) from error

    def _decode(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        raise NotImplementedError


def open_reader(files: Files, video: Video) -> Reader:
    if video.frame_pattern is not None:
        return _FolderReader(files, video)
    if video.first_frame is not None:
        return _SegmentReader(files, video)
    with _reaching(files, video.path):
        content = files.read(video.path)
    _check_unchanged(files, video.path, hashlib.sha256(content).hexdigest() == video.content_hash)
    return FileReader(video, content)


class FileReader(Reader):
    def __init__(self, video: Video, content: bytes) -> None:
        self._video, self._content = video, content

    def _decode(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        return decode_clips(self._content, clips, self._video.checksums)


class _FolderReader(Reader):
    def __init__(self, files: Files, video: Video) -> None:
        self._files, self._video = files, video
        self._names = FrameFiles(video.frame_pattern or "", video.frame_runs or []).names()
        self._images: dict[int, bytes] = {}

    def fetch(self, clips: Sequence[Clip]) -> None:
        indices = sorted(frames_of(clips) - self._images.keys())
        paths = [f"{self._video.path}/{self._names[index]}" for index in indices]
        with _reaching(self._files, self._video.path, "A frame of "):
            contents = self._files.read_many(paths)
        for index, path, content in zip(indices, paths, contents, strict=True):
            imported = checksum_at(self._video.checksums or b"", index)
            _check_unchanged(self._files, path, checksum(content) == imported)
            self._images[index] = content

    def _decode(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        self.fetch(clips)
        images = {index: self._images[index] for index in frames_of(clips)}
        return ask_decoder("cut_images", TIME_LIMIT, images=images, clips=clips)


class _SegmentReader(Reader):
    def __init__(self, files: Files, video: Video) -> None:
        self._files, self._video = files, video
        with _reaching(files, video.path):
            _check_unchanged(files, video.path, files.size(video.path) == video.size)

    def _decode(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        files, video = self._files, self._video
        file = Blocks(files, video.path, video.size)
        index = {"keyframes": video.keyframes, "checksums": video.checksums}
        with _reaching(files, video.path):
            try:
                return ask_decoder("seek_clips", TIME_LIMIT, file, clips=clips, **index)
            except DeepFrames:
                raise
            except BadVideo as error:
                content_hash = HashedBlocks(files, video.path, video.size).content_hash()
                _check_unchanged(files, video.path, content_hash == video.source_hash)
                log.warning("Decoding %s from its start, which is slow (%s).", video.path, error)
            first = video.first_frame
            return ask_decoder("count_to_clips", TIME_LIMIT, file, clips=clips, first_frame=first)


@contextlib.contextmanager
def _reaching(files: Files, path: str, part: str = "") -> Iterator[None]:
    what = f"{part}{files.url}/{path}"
    try:
        yield
    except FileNotFoundError:
        raise StepError(f"{what} is missing, or not visible from this node. {_FIX}") from None
    except PermissionError as error:
        raise StepError(f"{what} may not be read ({error}). Check this node's access.") from None


def _check_unchanged(files: Files, path: str, same: bool) -> None:
    if not same:
        raise StepError(f"{files.url}/{path} has changed since it was imported. {_FIX}")
