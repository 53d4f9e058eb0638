"""Starts processes that a signal to the whole job does not end, and ends them with their own."""

import contextlib
import os
import signal
from collections.abc import Iterable, Iterator
from functools import cache

import psutil


@contextlib.contextmanager
def signals_blocked(*numbers: int) -> Iterator[None]:
    """Processes that start in this block inherit the mask, and so live to write checkpoints."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@cache
def leave_forks_terminable() -> None:
    """A `multiprocessing.Pool` ends its processes with SIGTERM, and waits for them."""

    def take_sigterm() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    os.register_at_fork(after_in_child=take_sigterm)


def with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    family = list(processes)
    for process in list(family):
        with contextlib.suppress(psutil.Error):
            family += process.children(recursive=True)
    return family


def end_family(family: Iterable[psutil.Process]) -> None:
    for process in family:
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            # One in a session of its own is saving a killed worker's log, and is given a moment.
            if os.getsid(process.pid) == os.getsid(0):
                process.kill()
            else:
                process.wait(5)
