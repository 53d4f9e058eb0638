"""The driver's side of each attempt, whatever runs it."""

import contextlib
import time
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from vcl.driver.node_faults import NodeFaults
from vcl.driver.placement import Placement
from vcl.driver.progress import Display
from vcl.driver.queue import QueuedStep, StepQueue, after_shards, missing_steps
from vcl.driver.sharing import WorkSharing
from vcl.driver.signals import GRACE_SECONDS, StopSignals
from vcl.search.scheduler import SearchScheduler
from vcl.store.attempt import Attempt
from vcl.store.cancellations import Cancellations, request_stop, withdraw_stop
from vcl.store.claims import ActiveRun
from vcl.store.files import FIRST_CONTACT_SECONDS, OUTAGE_SECONDS
from vcl.store.ledger import Ledger
from vcl.store.records import Step
from vcl.store.store import Store
from vcl.worker.job import OUT_OF_MEMORY, PAUSED, Allocation, Job, RunContext, StepResult

POLL_SECONDS = 2.0
IDLE_WORKER_SECONDS = 5.0


class Dispatcher:
    """Leave it only once the workers are gone, or one might beat again."""

    def __init__(
        self,
        run: RunContext,
        backend: Placement,
        todo: Sequence[QueuedStep],
        searches: Sequence[SearchScheduler],
        active: ActiveRun,
        signals: StopSignals,
    ) -> None:
        self._run, self._backend, self._signals = run, backend, signals
        self._searches = {search.id: search for search in searches}
        self._store, self._faults = Store(run.results_store, OUTAGE_SECONDS), NodeFaults()
        self._quick_store = self._store.retrying_for(FIRST_CONTACT_SECONDS)
        self._sharing = WorkSharing(self._quick_store, active, self._describe_progress)
        self._cancellations = Cancellations(self._quick_store, active.outset.cancellations)
        self._running: dict[str, Job] = {}
        """By step id, like `_progress`."""
        self._progress: dict[str, float] = {}
        self._asked_to_stop: set[str] = set()
        self._cancelled: set[str] = set()
        self._search_steps: dict[str, set[str]] = defaultdict(set)
        self._found_done: dict[str, StepResult] = {}
        """A search's steps that another run had finished before they were queued here."""
        self._poll_at, self._left = 0.0, False
        self._busy_at = time.monotonic()
        self._grace_ends: float | None = None
        self.queue = StepQueue()
        self._enqueue(todo)
        self.display = Display(self.queue)
        self.poll()
        self._start_trials()

    def __enter__(self) -> Self:
        self._sharing.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        """So that neither `vcl status` nor another run waits for heartbeats to expire."""
        for job in self._running.values():
            self._tidy_after(job)
        self._sharing.__exit__()

    @property
    def finished(self) -> bool:
        return self.queue.finished or self._left

    @property
    def is_stopping(self) -> bool:
        return self._signals.received is not None

    @property
    def needs_workers(self) -> bool:
        """A run that only waits gives them up: they may hold the CPUs that it is waiting on."""
        was_busy = time.monotonic() < self._busy_at + IDLE_WORKER_SECONDS
        return not self.finished and (self._has_work or was_busy)

    @property
    def _has_work(self) -> bool:
        return bool(self._running or self.queue.peek())

    def poll(self) -> None:
        """Follows signals, cancellations and the other runs. Call it often."""
        if self._has_work:
            self._busy_at = time.monotonic()
        if self._signals.received:
            self._wind_down()
        elif time.monotonic() >= self._poll_at:
            with contextlib.suppress(OSError):
                self._apply_cancellations()
                self._follow_other_runs()
            self._poll_at = time.monotonic() + POLL_SECONDS

    def next_job(self) -> Job | None:
        """None while every remaining step is running, or waits for its parent or for room."""
        while not self._signals.received and (item := self.queue.peek()):
            step, allocation = item.step, self._allocate(item.step)
            if not self._can_run(step):
                self.queue.take()
                self._count(step.id, self._faults.affecting(step, self._backend.allocate(step))[-1])
                continue
            # Tune cannot hold such trials back, since it does not see what their workers need.
            parallel = sum(job.allocation.workers > 1 for job in self._running.values())
            if allocation.workers > 1 and parallel >= self._backend.room_for(allocation):
                return None
            self.queue.take()
            if self._claim(item):
                return self._start(item, allocation)
        return None

    def advanced(self, job: Job, progress: float, detail: str, caching_seconds: float) -> None:
        self._progress[job.step.id] = progress
        self.display.advanced(self.queue.todo[job.step.id], progress, detail, caching_seconds)

    def ended(self, job: Job, result: StepResult) -> None:
        """Only the first word on an attempt counts: a worker may report, and then die."""
        step_id, item = job.step.id, self.queue.todo[job.step.id]
        if step_id not in self._running or self._running[step_id].attempt != job.attempt:
            return
        del self._running[step_id]
        asked = step_id in self._asked_to_stop
        # Ray Train may have stopped the first worker before it could tidy up.
        if result.status == "interrupted" or job.allocation.workers > 1 or asked:
            self._tidy_after(job)
        if result.status == "interrupted" and self._signals.received:
            self.display.withdraw(item)
            if result == PAUSED:
                self.display.print(f"{item.step.kind} {step_id} {item.label}: checkpointed")
            return None
        if result.status == "interrupted" and asked:
            result = StepResult("cancelled")
        if result == OUT_OF_MEMORY:
            settings = item.step.settings | {"resources.activation_checkpointing": True}
            item.step = item.step.model_copy(update={"settings": settings})
        if result.node_fault and (result.status == "failed" or self._reaches_store()):
            result = replace(result, status="failed")
            self._record_failure(job, result.cause)
            is_news = self._faults.add(result)
            if self._can_run(job.step):
                if is_news:
                    self.display.print(f"{result.cause} Its steps go to the other nodes.")
                self.display.withdraw(item)
                return self.queue.put_back(step_id)
        counted = self._count(step_id, result)
        if counted != result:
            self._record_failure(job, counted.cause)

    def _reaches_store(self) -> bool:
        with contextlib.suppress(OSError):
            return Store(self._store.url, FIRST_CONTACT_SECONDS).exists
        return False

    def _claim(self, item: QueuedStep) -> bool:
        step, other = item.step, self._sharing.claim(item)
        if isinstance(other, StepResult):
            self._count(step.id, other, elsewhere=True)
        elif other:
            self.display.print(f"{step.kind} {step.id} {item.label}: left to {other.description}")
            self._start_trials()
        return other is None

    def _start(self, item: QueuedStep, allocation: Allocation) -> Job:
        step, name = item.step, Attempt.new(self._store, item.step.id).name
        pruners = ChainMap(*(search.pruners for search in self._searches.values()))
        self._running[step.id] = job = Job(
            run=self._run,
            step=step,
            attempt=name,
            generation=item.generation,
            allocation=allocation,
            after_epoch=pruners.get(step.id),
            stands_in_for=item.stands_in_for,
        )
        self.display.started(item)
        return job

    def _follow_other_runs(self) -> None:
        for step_id in self._sharing.freed_steps():
            self.queue.put_back(step_id)
        self.display.running_elsewhere = len(self._sharing.elsewhere)
        is_idle = self._sharing.elsewhere and not self._has_work
        if is_idle and self._sharing.leaves_rest_to_array():
            self.display.print("Nothing is left for this job. Others of its array do the rest.")
            self._left = True

    def _apply_cancellations(self) -> None:
        news = self._cancellations.read_new()
        for cancellation in news:
            self._cancelled.update(cancellation.steps)
            for search_id in cancellation.searches:
                if self._searches.pop(search_id, None):
                    self._cancelled |= self._search_steps[search_id]
        dropped = self.queue.droppable(self._cancelled) if self._cancelled else []
        if news and dropped:
            self.display.print(f"`vcl cancel` stops {len(dropped)} steps.")
        for step_id in dropped:
            if step_id in self._running:
                self._ask_to_stop(self._running[step_id])
            else:
                self._sharing.elsewhere.pop(step_id, None)
                self._sharing.release(step_id, self.queue.end(step_id, StepResult("cancelled")))

    def _wind_down(self) -> None:
        """Only a training that has made an update has anything to save."""
        saving = [
            job
            for job in self._running.values()
            if job.step.kind == "train"
            and (job.step.id in self._progress or job.allocation.workers > 1)
        ]
        if self._grace_ends is None:
            self._grace_ends = time.monotonic() + GRACE_SECONDS
            if saving:
                self.display.print(
                    f"Checkpointing {len(saving)} trainings, for up to {GRACE_SECONDS:g} s. "
                    "Ctrl-C stops at once."
                )
        if not saving or time.monotonic() > self._grace_ends:
            self._signals.stop()
        for job in saving:
            self._ask_to_stop(job)

    def _ask_to_stop(self, job: Job) -> None:
        if job.step.id not in self._asked_to_stop:
            with self._in_place_of_worker(job) as attempt:
                request_stop(attempt)
                self._asked_to_stop.add(job.step.id)

    def _describe_progress(self) -> dict[str, Any]:
        counts = {"done": len(self.queue.results), "total": len(self.queue.todo)}
        seconds, is_whole = self.display.time_left
        return counts | {"seconds_left": seconds or None, "is_lower_bound": not is_whole}

    def _allocate(self, step: Step) -> Allocation:
        return self._faults.avoided(step, self._backend.allocate(step))

    def _can_run(self, step: Step) -> bool:
        allocation = self._allocate(step)
        return not allocation.avoided_nodes or self._backend.fits_elsewhere(allocation)

    def _count(self, step_id: str, result: StepResult, elsewhere: bool = False) -> StepResult:
        counted = self.queue.end(step_id, result, self._progress.pop(step_id, 0.0))
        if counted.status != "interrupted":
            self._sharing.release(step_id, counted)
        self._start_trials()
        self.display.ended(self.queue.todo[step_id], counted, elsewhere)
        return counted

    def _enqueue(self, todo: Sequence[QueuedStep]) -> None:
        self.queue.add([replace(it, step=self._backend.for_workers(it.step)) for it in todo])

    def _start_trials(self) -> None:
        results = ChainMap(self.queue.results, self._found_done)
        slots = self._backend.slots + len(self._sharing.elsewhere)
        for search in self._searches.values():
            while plans := search.start_more(results, slots):
                steps = {step_id for plan in plans for step_id in plan.steps}
                todo = missing_steps(plans, Ledger(self._store, steps))
                self._enqueue(after_shards(todo, search.shards) if search.shards else todo)
                self._search_steps[search.id] |= steps
                done = steps - self.queue.todo.keys()
                self._found_done |= dict.fromkeys(done, StepResult("done"))
        searches = self._searches.values()
        self.display.expects_more_steps = any(search.has_more_to_start for search in searches)

    def _tidy_after(self, job: Job) -> None:
        with self._in_place_of_worker(job) as attempt:
            attempt.stop_beating()
            if job.step.id in self._asked_to_stop:
                withdraw_stop(attempt)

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
