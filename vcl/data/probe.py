"""Checks the videos of a data set at import, so that none can surprise a training."""

import hashlib
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from vcl.data.decode import examine, fetch_unchecked
from vcl.data.decoder.messages import BadVideo
from vcl.data.decoder_pool import DecoderLost
from vcl.data.video import Video
from vcl.errors import StorageError
from vcl.store.files import Files

PATIENCE = 30.0
_REMOTE_FETCHES = 8


@dataclass(frozen=True)
class Excluded:
    path: str
    reason: str


def probe_videos(
    root: str, paths: Sequence[str], *, workers: int, time_limit: float
) -> Iterator[Video | Excluded]:
    """Decode each video in full, in `workers` processes, and yield the verdicts in any order.

    A root that is out of reach raises `StorageError`, which is no verdict on a video.
    """
    if not paths:
        return
    _check_root(Files(root))
    files, decoders = Files(root, PATIENCE), threading.Semaphore(workers)
    threads = workers + (0 if files.local else _REMOTE_FETCHES)
    pool = ThreadPoolExecutor(threads, "vcl-probe")
    waiting = iter(paths)
    running: set[Future[Video | Excluded]] = set()
    try:
        while True:
            for path in itertools.islice(waiting, 2 * threads - len(running)):
                running.add(pool.submit(_probe, files, path, decoders, time_limit))
            if not running:
                return
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _probe(
    files: Files, path: str, decoders: threading.Semaphore, time_limit: float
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
            frames, damage, decoder = examine(content, time_limit)
    except (BadVideo, DecoderLost) as error:
        return Excluded(path, str(error))
    if damage:
        return Excluded(path, damage)
    return Video(path, hashlib.sha256(content).hexdigest(), frames, len(content), decoder)


def _check_root(files: Files) -> None:
    try:
        found = os.path.isdir(files.url) if files.local else files.exists("")
    except PermissionError as error:
        raise StorageError(f"Cannot read {files.url}: {error}") from error
    if not found:
        raise StorageError(f"Cannot find {files.url}. Check that this machine can reach it.")
