"""A step's log: all that its process prints or logs, kept even if the process crashes."""

import contextlib
import ctypes
import faulthandler
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from vcl.credentials import as_variable, known_credentials
from vcl.environment import library_environment
from vcl.store.attempt import Attempt
from vcl.store.store import Store

MAX_BYTES = 2_000_000
"""Of a longer log, the start and the end are kept."""


class StepLog:
    def __init__(self, attempt: Attempt, rank: int, file: Path) -> None:
        self._attempt, self._rank, self._file = attempt, rank, file
        self._uploaded = 0

    def upload(self) -> None:
        size = self._file.stat().st_size
        if size > self._uploaded:
            with self._file.open("rb") as file:
                content = file.read(MAX_BYTES // 2)
                if size > MAX_BYTES:
                    content += f"\n[{size - MAX_BYTES:,} bytes left out]\n".encode()
                    file.seek(size - MAX_BYTES // 2)
                content += file.read(MAX_BYTES // 2)
            self._attempt.write_log(content.decode(errors="replace"), self._rank)
            self._uploaded = size


@contextlib.contextmanager
def capture_log(attempt: Attempt, rank: int, *, streams: bool) -> Iterator[StepLog]:
    """Without `streams`, standard output and error are left to a debugger."""
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(
            tempfile.NamedTemporaryFile("a", 1, errors="replace", prefix="vcl-log-")
        )
        log = StepLog(attempt, rank, Path(file.name))
        if streams:
            stack.enter_context(_uploaded_after_a_crash(attempt, rank, file.name))
        stack.callback(_upload_if_possible, log)
        if streams:
            stack.enter_context(_streams_into(file.fileno()))
        stack.enter_context(_records_into(logging.StreamHandler(file)))
        try:
            yield log
        except SystemExit:
            # Ray takes this for a dead worker, and keeps neither its message nor its line.
            logging.getLogger(__name__).exception("The step's process is exiting.")
            raise


def _upload_if_possible(log: StepLog) -> None:
    with contextlib.suppress(OSError):
        log.upload()


@contextlib.contextmanager
def _records_into(handler: logging.Handler) -> Iterator[None]:
    root, level = logging.getLogger(), logging.getLogger().level
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # The hub's client reports every request.
    handler.addFilter(
        lambda record: record.levelno > logging.INFO or not record.name.startswith("httpx")
    )
    root.setLevel(min(level, logging.INFO))
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
        root.setLevel(level)


@contextlib.contextmanager
def _streams_into(descriptor: int) -> Iterator[None]:
    """By file descriptor, which native code writes to as well."""
    originals = {number: os.dup(number) for number in (1, 2)}
    _flush_streams()
    for number in originals:
        os.dup2(descriptor, number)
    faulthandler.enable(2)
    try:
        # A reused process would show each warning to its first step alone.
        with warnings.catch_warnings():
            yield
    finally:
        _flush_streams()
        for number, original in originals.items():
            os.dup2(original, number)
            os.close(original)


def _flush_streams() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    # C has buffers of its own, where a `printf` would wait for a later step's log.
    ctypes.CDLL(None).fflush(None)


@contextlib.contextmanager
def _uploaded_after_a_crash(attempt: Attempt, rank: int, file: str) -> Iterator[None]:
    """A shell waits for a line from this process. If the pipe closes without one, it has died."""
    command = [sys.executable, "-P", "-m", __name__]
    arguments = [attempt.store.url, attempt.step_id, attempt.name, str(rank), file]
    with subprocess.Popen(
        ["sh", "-c", 'read _ || exec "$@"', "sh", *command, *arguments],
        stdin=subprocess.PIPE,
        env=library_environment() | as_variable(known_credentials()),
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.communicate(b"\n")


if __name__ == "__main__":
    url, step_id, name, rank, path = sys.argv[1:]
    try:
        # A smoke run's store may be gone by now, and must not come back.
        if (store := Store(url)).exists:
            StepLog(Attempt(store, step_id, name), int(rank), Path(path)).upload()
    finally:
        os.unlink(path)
