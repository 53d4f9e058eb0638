"""Live progress on standard error: bars on a terminal, and plain lines in a log."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from vcl.credentials import redact
from vcl.driver.forecast import Forecast, TimeLeft
from vcl.driver.queue import QueuedStep, StepQueue
from vcl.durations import describe_seconds
from vcl.worker.job import StepResult

_LINE_SECONDS = 60.0
_FORECAST_SHARE = 0.02
"""Of the driver's time. A forecast goes over every unfinished step, and there may be many."""


class Display:
    def __init__(self, queue: StepQueue) -> None:
        self._queue = queue
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        label = Column(no_wrap=True, overflow="ellipsis", ratio=2)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False, table_column=label),
            BarColumn(20),
            TimeElapsedColumn(),
            TextColumn("{task.fields[detail]}", markup=False, table_column=Column(ratio=1)),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._overall = self._bars.add_task("All steps", total=len(queue.todo), detail="")
        self._running: dict[str, TaskID] = {}
        self._began = self._printed_at = time.monotonic()
        self._forecast, self._forecast_at = Forecast(), 0.0
        self.time_left = TimeLeft(0.0, is_whole=False)
        self.running_elsewhere = 0
        self.expects_more_steps = False
        """Whether a search has trials to draw yet."""

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def started(self, item: QueuedStep) -> None:
        self._forecast.started(item)

    def advanced(
        self, item: QueuedStep, progress: float, detail: str, caching_seconds: float
    ) -> None:
        title = f"{item.step.kind} {item.label}"
        if item.step.id not in self._running:
            self._running[item.step.id] = self._bars.add_task(title, total=1, detail=detail)
        self._bars.update(self._running[item.step.id], completed=progress, detail=detail)
        self._forecast.advanced(item, progress, caching_seconds)
        times = self._update_overall()
        if not self._console.is_terminal and time.monotonic() - self._printed_at > _LINE_SECONDS:
            self.print(f"{title}: {progress:.0%}, {detail} ({times})")

    def withdraw(self, item: QueuedStep) -> None:
        self._forecast.ended(item, done=False)
        if item.step.id in self._running:
            self._bars.remove_task(self._running.pop(item.step.id))

    def ended(self, item: QueuedStep, result: StepResult, elsewhere: bool = False) -> None:
        self._forecast.ended(item, result.status == "done", result.caching_seconds)
        self.withdraw(item)
        step, times = item.step, self._update_overall()
        # Causes of failure are listed once each, when the run ends.
        retry = f", trying again: {result.cause}" if result.status == "interrupted" else ""
        self.print(
            f"[{len(self._queue.results)}/{len(self._queue.todo)}] {step.kind} {step.id} "
            f"{item.label}: {result.status}{' in another run' * elsewhere}{retry} ({times})"
        )

    def print(self, line: str) -> None:
        self._console.print(redact(line), soft_wrap=True)
        self._printed_at = time.monotonic()

    def _update_overall(self) -> str:
        """Returns the time so far, and the time left."""
        queue, now = self._queue, time.monotonic()
        if now >= self._forecast_at or queue.finished:
            left = self._forecast.time_left(queue.unfinished(), self.running_elsewhere)
            self.time_left = left._replace(is_whole=False) if self.expects_more_steps else left
            self._forecast_at = now + (time.monotonic() - now) / _FORECAST_SHARE
        ahead = f", {self.time_left}" if self.time_left.seconds >= 1 else ""
        done, total = len(queue.results), len(queue.todo)
        detail = f"{done} of {total}{ahead}"
        self._bars.update(self._overall, completed=done, total=total, detail=detail)
        return f"{describe_seconds(time.monotonic() - self._began)} so far{ahead}"
