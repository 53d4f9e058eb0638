"""The driver's side of each attempt, whatever runs it."""

import contextlib
from collections.abc import Callable

from vcl.driver.progress import Display
from vcl.driver.queue import StepQueue
from vcl.store.attempt import Attempt
from vcl.store.records import Failure, Step
from vcl.store.store import Store
from vcl.worker.job import Allocation, Job, RunContext, StepResult


class Dispatcher:
    def __init__(
        self,
        queue: StepQueue,
        campaign: RunContext,
        allocate: Callable[[Step], Allocation],
        display: Display,
        room_for: Callable[[Allocation], int] = lambda allocation: 1,
    ) -> None:
        """`room_for` says how many steps of one allocation can run at once."""
        self.queue, self._allocate, self._room_for = queue, allocate, room_for
        self.running: dict[str, Job] = {}
        """By step id."""
        self._campaign, self._display = campaign, display
        self._store = Store(campaign.results_store)
        self._progress: dict[str, float] = {}

    def next_job(self) -> Job | None:
        """None while every remaining step is running, or waits for its parent or for room."""
        item = self.queue.peek()
        if item is None:
            return None
        allocation = self._allocate(item.step)
        # Tune cannot hold such trials back, since it does not see what their workers need.
        parallel = sum(job.allocation.workers > 1 for job in self.running.values())
        if allocation.workers > 1 and parallel >= self._room_for(allocation):
            return None
        self.queue.take()
        name = Attempt.new(self._store, item.step.id).name
        job = Job(self._campaign, item.step, name, item.generation, allocation, item.pruning)
        self.running[item.step.id] = job
        return job

    def advanced(self, job: Job, progress: float, detail: str) -> None:
        self._progress[job.step.id] = progress
        self._display.advanced(self.queue.todo[job.step.id], progress, detail)

    def ended(self, job: Job, ending: StepResult) -> None:
        step_id = job.step.id
        del self.running[step_id]
        counted = self.queue.end(step_id, ending, self._progress.pop(step_id, 0.0))
        if ending.status == "interrupted":
            self._tidy_after(job, counted)
        elif job.allocation.workers > 1:
            # Train may have stopped the first worker before it could.
            self._tidy_after(job, StepResult("interrupted"))
        self._display.ended(self.queue.todo[step_id], counted)

    def abandon(self) -> None:
        """After Ctrl-C, so that `vcl status` does not wait for the heartbeats to expire."""
        for job in self.running.values():
            self._tidy_after(job, StepResult("interrupted"))

    def _tidy_after(self, job: Job, ending: StepResult) -> None:
        """Writes what a dead worker cannot. Storage may be why it died, so this may fail."""
        attempt = Attempt(self._store, job.step.id, job.attempt)
        with contextlib.suppress(OSError):
            attempt.stop_beating()
            if ending.status == "failed":
                attempt.fail(Failure(step_id=job.step.id, attempt=job.attempt, cause=ending.cause))
