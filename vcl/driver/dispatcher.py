"""The driver's side of each attempt, whatever runs it."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from vcl.driver.backends import Backend
from vcl.driver.progress import Display
from vcl.driver.queue import QueuedStep, StepQueue, missing_steps
from vcl.search.scheduler import SearchScheduler
from vcl.store.attempt import Attempt
from vcl.store.ledger import Ledger
from vcl.store.store import Store
from vcl.worker.job import Job, RunContext, StepResult


class Dispatcher:
    def __init__(
        self,
        run: RunContext,
        backend: Backend,
        todo: Sequence[QueuedStep],
        searches: Sequence[SearchScheduler] = (),
    ) -> None:
        self._run, self._backend, self._searches = run, backend, searches
        self._store = Store(run.results_store)
        self._running: dict[str, Job] = {}
        """By step id, like `_progress`."""
        self._progress: dict[str, float] = {}
        self.queue = StepQueue()
        self._enqueue(todo)
        self._start_trials()
        self.display = Display(self.queue)

    @property
    def finished(self) -> bool:
        return self.queue.finished

    def next_job(self) -> Job | None:
        """None while every remaining step is running, or waits for its parent or for room."""
        item = self.queue.peek()
        if item is None:
            return None
        step, allocation = item.step, self._backend.allocate(item.step)
        # Tune cannot hold such trials back, since it does not see what their workers need.
        parallel = sum(job.allocation.workers > 1 for job in self._running.values())
        if allocation.workers > 1 and parallel >= self._backend.room_for(allocation):
            return None
        self.queue.take()
        name = Attempt.new(self._store, step.id).name
        pruner = next((it.pruners[step.id] for it in self._searches if step.id in it.pruners), None)
        self._running[step.id] = Job(self._run, step, name, item.generation, allocation, pruner)
        return self._running[step.id]

    def advanced(self, job: Job, progress: float, detail: str) -> None:
        self._progress[job.step.id] = progress
        self.display.advanced(self.queue.todo[job.step.id], progress, detail)

    def ended(self, job: Job, result: StepResult) -> None:
        """Only the first word on an attempt counts: a worker may report, and then die."""
        step_id = job.step.id
        if step_id not in self._running or self._running[step_id].attempt != job.attempt:
            return
        del self._running[step_id]
        counted = self.queue.end(step_id, result, self._progress.pop(step_id, 0.0))
        # Ray Train may have stopped the first worker before it could tidy up.
        if result.status == "interrupted" or job.allocation.workers > 1:
            self._stop_heartbeat(job)
        if counted != result:
            with contextlib.suppress(OSError):
                self._attempt(job).fail(counted.cause)
        self._start_trials()
        self.display.ended(self.queue.todo[step_id], counted)

    def abandon(self) -> None:
        """After Ctrl-C, so that `vcl status` does not wait for the heartbeats to expire."""
        for job in self._running.values():
            self._stop_heartbeat(job)

    def _enqueue(self, todo: Sequence[QueuedStep]) -> None:
        self.queue.add([replace(it, step=self._backend.for_workers(it.step)) for it in todo])

    def _start_trials(self) -> None:
        for search in self._searches:
            if plans := search.start_more(self.queue.results, self._backend.slots):
                self._enqueue(missing_steps(plans, Ledger(self._store)))

    def _stop_heartbeat(self, job: Job) -> None:
        """For a dead worker. Storage may be why it died, so this may fail."""
        with contextlib.suppress(OSError):
            self._attempt(job).stop_beating()

    def _attempt(self, job: Job) -> Attempt:
        return Attempt(self._store, job.step.id, job.attempt)
