"""Keeps a running attempt's heartbeat and log up to date, and listens for a request to stop."""

import contextlib
import math
import os
import threading
import time
from typing import Self

from vcl.features.speed import Speedometer
from vcl.store.attempt import Attempt
from vcl.store.cancellations import is_stop_requested
from vcl.store.ledger import HEARTBEAT_SECONDS
from vcl.store.records import Heartbeat, Usage
from vcl.worker.log import StepLog

POLL_SECONDS = 2.0
HUNG_SECONDS = 60.0
"""A worker that has not stopped this long after it was asked to ends its process."""


class HeartbeatWriter:
    """A thread does the writing, so a slow update does not look like a dead worker."""

    def __init__(self, attempt: Attempt, log: StepLog, leads: bool, own_process: bool) -> None:
        """Every worker has a log, but only the one that `leads` has a heartbeat."""
        self._attempt, self._log, self._leads = attempt, log, leads
        self._own_process, self._asked_at = own_process, math.inf
        self.speed: Speedometer | None = None
        self._usage: Usage | None = None
        self._clips = 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self.advance(0.0, "starting")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join()
        if self._leads:
            with contextlib.suppress(OSError):
                self._attempt.stop_beating()

    def advance(self, progress: float, detail: str) -> None:
        self._progress, self._detail, self._advanced = progress, detail, time.time()

    def should_stop(self) -> bool:
        return self._asked_at < math.inf

    def _keep_writing(self) -> None:
        due = 0.0
        while True:
            self._read_speed()
            # An outage must not end the thread. The step meets it too, and deals with it.
            with contextlib.suppress(OSError):
                if time.monotonic() >= due:
                    due = time.monotonic() + HEARTBEAT_SECONDS
                    if self._leads:
                        self._beat()
                    self._log.upload()
                if self._leads and not self.should_stop() and is_stop_requested(self._attempt):
                    self._asked_at = time.monotonic()
            if self._own_process and time.monotonic() - self._asked_at > HUNG_SECONDS:
                os._exit(1)
            if self._ended.wait(POLL_SECONDS):
                return

    def _read_speed(self) -> None:
        if self.speed:
            self._usage = self.speed.usage()
            # A pass over a task's videos can take an hour, and reports nothing itself.
            if self.speed.clips > self._clips:
                self._clips, self._advanced = self.speed.clips, time.time()

    def _beat(self) -> None:
        self._attempt.beat(
            Heartbeat(
                step_id=self._attempt.step_id,
                attempt=self._attempt.name,
                time=time.time(),
                progress=self._progress,
                detail=self._detail,
                advanced=self._advanced,
                usage=self._usage,
            )
        )
