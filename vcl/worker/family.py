"""The processes that a worker starts, and how they end."""

import contextlib
import faulthandler
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from functools import cache

import psutil


@contextlib.contextmanager
def children_terminable() -> Iterator[None]:
    """A worker outlives SIGTERM, but a step's `terminate()` must still end what the step starts.

    A new program inherits a blocked signal and not a handler, so one takes the other's place.
    """
    _reset_sigterm_in_forks()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    if signal.SIGTERM in mask:
        _handle_sigterm_by_doing_nothing()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@cache
def _handle_sigterm_by_doing_nothing() -> None:
    """Unlike `signal.signal`, this works in the thread that Tune runs a step in."""
    faulthandler.register(signal.SIGTERM, os.open(os.devnull, os.O_WRONLY), all_threads=False)


@cache
def _reset_sigterm_in_forks() -> None:
    """A fork does inherit a handler, so the signal waits until that is gone."""
    thread = threading.local()

    def hold() -> None:
        thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, thread.mask)

    def reset() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=reset)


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
