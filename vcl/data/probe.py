"""Checks the videos of a data set at import, so that none can surprise a training."""

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool

from vcl.data.decode import examine, fetch_unchecked
from vcl.data.decoder_pool import DecoderLost
from vcl.data.video import BadVideo, Excluded, Video
from vcl.errors import StorageError
from vcl.store.files import Files

_RETRY_SECONDS = 30.0
_REMOTE_FETCHES = 8


def probe_videos(
    root: str, paths: Sequence[str], *, workers: int, time_limit: float
) -> Iterator[Video | Excluded]:
    """Decode each video in full, in `workers` processes, and yield the verdicts in any order.

    A root that is out of reach raises `StorageError`, which is no verdict on a video.
    """
    _check_root(Files(root))
    files, decoders = Files(root, _RETRY_SECONDS), threading.Semaphore(workers)
    with ThreadPool(workers + (0 if files.local else _REMOTE_FETCHES)) as pool:
        yield from pool.imap_unordered(partial(_probe, files, decoders, time_limit), paths)


def _probe(
    files: Files, decoders: threading.Semaphore, time_limit: float, path: str
) -> Video | Excluded:
    try:
        content = fetch_unchecked(files, path)
    except PermissionError as error:
        raise StorageError(f"Cannot read {files.url}/{path}: {error}") from error
    except BadVideo as error:
        _check_root(files)  # Every file is missing from a disk that was unmounted.
        return Excluded(path, str(error))
    try:
        with decoders:
            frames, damage, checksums = examine(content, time_limit)
    except (BadVideo, DecoderLost) as error:
        return Excluded(path, str(error))
    if damage:
        return Excluded(path, damage)
    content_hash = hashlib.sha256(content).hexdigest()
    return Video(
        path, content_hash, frames, len(content), "decord" if checksums else "pyav", checksums
    )


def _check_root(files: Files) -> None:
    try:
        found = os.path.isdir(files.url) if files.local else files.exists("")
    except PermissionError as error:
        raise StorageError(f"Cannot read {files.url}: {error}") from error
    if not found:
        raise StorageError(f"Cannot find {files.url}. Check that this machine can reach it.")
