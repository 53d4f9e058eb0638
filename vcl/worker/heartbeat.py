"""Keeps a running attempt's heartbeat and log up to date in the store."""

import contextlib
import logging
import threading
import time
from typing import Self

from vcl.store.attempt import Attempt
from vcl.store.ledger import HEARTBEAT_SECONDS
from vcl.store.records import Heartbeat


class HeartbeatWriter(logging.Handler):
    """A thread does the writing, so a slow update does not look like a dead worker."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(logging.INFO)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self.progress, self.detail = 0.0, "starting"
        self._attempt = attempt
        self._lines: list[str] = []
        self._written = 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        logger = logging.getLogger("vcl")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        logging.getLogger("vcl").removeHandler(self)
        self._ended.set()
        self._thread.join()
        with contextlib.suppress(OSError):
            self._write_log()
            self._attempt.stop_beating()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record) + "\n")

    def _keep_writing(self) -> None:
        while True:
            # An outage must not end the thread. The step meets it too, and deals with it.
            with contextlib.suppress(OSError):
                self._attempt.beat(
                    Heartbeat(
                        step_id=self._attempt.step_id,
                        attempt=self._attempt.name,
                        time=time.time(),
                        progress=self.progress,
                        detail=self.detail,
                    )
                )
                self._write_log()
            if self._ended.wait(HEARTBEAT_SECONDS):
                return

    def _write_log(self) -> None:
        lines = list(self._lines)
        if len(lines) > self._written:
            self._attempt.write_log("".join(lines))
            self._written = len(lines)
