"""The driver's side of each attempt, whatever runs it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vcl.driver.backends import Backend
from vcl.driver.node_faults import NodeFaults
from vcl.driver.progress import Display
from vcl.driver.queue import QueuedStep, StepQueue, missing_steps
from vcl.search.scheduler import SearchScheduler
from vcl.store.attempt import Attempt
from vcl.store.files import FIRST_CONTACT_SECONDS, OUTAGE_SECONDS
from vcl.store.ledger import Ledger
from vcl.store.records import Step
from vcl.store.store import Store
from vcl.worker.job import Allocation, Job, RunContext, StepResult


class Dispatcher:
    def __init__(
        self,
        run: RunContext,
        backend: Backend,
        todo: Sequence[QueuedStep],
        searches: Sequence[SearchScheduler] = (),
    ) -> None:
        self._run, self._backend, self._searches = run, backend, searches
        self._store, self._faults = Store(run.results_store, OUTAGE_SECONDS), NodeFaults()
        self._quick_store = self._store.retrying_for(FIRST_CONTACT_SECONDS)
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
        while (item := self.queue.peek()) and not self._can_run(item.step):
            self.queue.take()
            faults = self._faults.affecting(item.step, self._backend.allocate(item.step))
            self._count(item.step.id, faults[-1])
        if item is None:
            return None
        step, allocation = item.step, self._allocate(item.step)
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
        # Ray Train may have stopped the first worker before it could tidy up.
        if result.status == "interrupted" or job.allocation.workers > 1:
            self._stop_heartbeat(job)
        if result.node_fault:
            self._record_failure(job, result.cause)
            is_news = self._faults.add(result)
            if self._can_run(job.step):
                if is_news:
                    self.display.print(f"{result.cause} Its steps go to the other nodes.")
                self.display.withdraw(step_id)
                return self.queue.put_back(step_id)
        counted = self._count(step_id, result)
        if counted != result:
            self._record_failure(job, counted.cause)

    def abandon(self) -> None:
        """After Ctrl-C, so that `vcl status` does not wait for the heartbeats to expire."""
        for job in self._running.values():
            self._stop_heartbeat(job)

    def _allocate(self, step: Step) -> Allocation:
        return self._faults.avoided(step, self._backend.allocate(step))

    def _can_run(self, step: Step) -> bool:
        allocation = self._allocate(step)
        return not allocation.avoided_nodes or self._backend.fits_elsewhere(allocation)

    def _count(self, step_id: str, result: StepResult) -> StepResult:
        counted = self.queue.end(step_id, result, self._progress.pop(step_id, 0.0))
        self._start_trials()
        self.display.ended(self.queue.todo[step_id], counted)
        return counted

    def _enqueue(self, todo: Sequence[QueuedStep]) -> None:
        self.queue.add([replace(it, step=self._backend.for_workers(it.step)) for it in todo])

    def _start_trials(self) -> None:
        for search in self._searches:
            if plans := search.start_more(self.queue.results, self._backend.slots):
                self._enqueue(missing_steps(plans, Ledger(self._store)))

    def _stop_heartbeat(self, job: Job) -> None:
        with self._in_place_of_worker(job) as attempt:
            attempt.stop_beating()

    def _record_failure(self, job: Job, cause: str) -> None:
        with self._in_place_of_worker(job) as attempt:
            attempt.fail(cause)
            if not attempt.read_logs():
                attempt.write_log(f"{cause}\n")

    @contextlib.contextmanager
    def _in_place_of_worker(self, job: Job) -> Iterator[Attempt]:
        """Storage may be why the worker could not write, so this gives up soon, and quietly."""
        with contextlib.suppress(OSError):
            yield Attempt(self._quick_store, job.step.id, job.attempt)
