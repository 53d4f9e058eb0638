"""Ctrl-C and SIGTERM, which end a run in the same orderly way."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any, NoReturn, Self

from vcl.errors import notify

GRACE_SECONDS = 20.0
"""To write checkpoints in. Slurm, Kubernetes and Google's spot machines allow 30 s in all."""


class StopSignals:
    """They raise `KeyboardInterrupt` and `SystemExit(143)`, at once unless they are deferred."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._deferring = False
        self._replaced: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = (signal.SIGINT, signal.SIGTERM)
            self._replaced = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()
        if self.received:
            notify("Stopped. Repeat the command to go on from here.")

    def restore(self) -> None:
        for number, handler in self._replaced.items():
            # None stands for a handler in native code, which Python cannot put back.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """The caller watches `received`, and calls `stop` when it is ready."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        if self.received:
            self.stop()

    def stop(self) -> NoReturn:
        raise SystemExit(143) if self.received == signal.SIGTERM else KeyboardInterrupt

    def _handle(self, number: int, frame: object) -> None:
        repeated, self.received = self.received is not None, self.received or number
        # A second Ctrl-C means now. A scheduler repeats SIGTERM without meaning more by it.
        if number == signal.SIGINT if repeated else not self._deferring:
            self.stop()


def _restore_in_fork() -> None:
    """Under `--debug` a step's forks are the driver's, and a `Pool` ends its own with SIGTERM."""
    owner = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if isinstance(owner, StopSignals):
        owner.restore()


os.register_at_fork(after_in_child=_restore_in_fork)
