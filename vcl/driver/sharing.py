"""Shares a run's steps with the other runs on its store.

Sharing only saves work, so when storage is slow to answer, a run goes on without it.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from vcl.driver.queue import QueuedStep
from vcl.store.claims import ActiveRun, Claims, Outcome, live_claims, read_runs
from vcl.store.ledger import read_marker
from vcl.store.store import Store
from vcl.worker.job import StepResult

BEAT_SECONDS = 5.0


class WorkSharing:
    def __init__(
        self, store: Store, run: ActiveRun, describe_progress: Callable[[], dict[str, Any]]
    ) -> None:
        """`describe_progress` gives the fields of `run` that change."""
        self._store, self._run, self._describe_progress = store, run, describe_progress
        self._claims = Claims(store, run)
        self.elsewhere: dict[str, ActiveRun] = {}
        """The steps that other runs are working on."""
        self._to_release: dict[str, tuple[Outcome, str]] = {}
        self._heard_when_idle: dict[str, float] = {}
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Self:
        with contextlib.suppress(OSError):
            self._beat()
            for run in read_runs(self._store):
                if not run.is_alive:
                    self._store.files.delete(run.path)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join()
        for step_id in self._claims.held:
            self._to_release.setdefault(step_id, ("released", ""))
        with contextlib.suppress(OSError):
            self._flush_releases()
            self._store.files.delete(self._run.path)

    def claim(self, item: QueuedStep) -> StepResult | ActiveRun | None:
        """None if the step is this run's to do. Otherwise how it ended, or who has it."""
        step_id = item.step.id
        self._to_release.pop(step_id, None)
        with contextlib.suppress(OSError):
            other = self._claims.take(step_id, item.label)
            # After the claim, since a run writes its marker before it lets go.
            marker = read_marker(self._store, step_id)
            if marker and marker.generation >= item.generation:
                self.release(step_id, StepResult("done"))
                return StepResult("done")
            if other and other.outcome:
                return StepResult(
                    "stopped" if other.outcome == "stopped" else "failed", other.cause
                )
            if other and (owner := self._claims.owner(other)):
                self.elsewhere[step_id] = owner
                return owner
        self._heard_when_idle.clear()
        return None

    def release(self, step_id: str, result: StepResult) -> None:
        """Other runs take over a failure, unless it was only this run's node that failed."""
        outcome: Outcome = "released"
        if result.status in ("failed", "stopped") and not (result.node_fault or result.bad_input):
            outcome = result.status
        self._to_release[step_id] = outcome, result.cause
        with contextlib.suppress(OSError):
            self._flush_releases()

    def freed_steps(self) -> list[str]:
        """Takes out of `elsewhere` the steps whose run has ended them, or has died."""
        self._flush_releases()
        taken = {claim.step_id for claim, _ in live_claims(self._store)} if self.elsewhere else ()
        freed = [step_id for step_id in self.elsewhere if step_id not in taken]
        for step_id in freed:
            del self.elsewhere[step_id]
        return freed

    def leaves_rest_to_array(self) -> bool:
        """Decides whether a Slurm job with nothing to do ends.

        It does if another job of its array holds a claim, and is heard from anew, since one that
        was just killed still looks alive. If none holds any, it claims the role of waiting.
        """
        role = f"array-{self._run.submitted}".replace(".", "-")
        if self._run.submitted is None or role in self._claims.held:
            return False
        owners = {claim.step_id: run for claim, run in live_claims(self._store)}
        siblings = [run for run in owners.values() if run.submitted == self._run.submitted]
        if not siblings and self.elsewhere.keys() <= owners.keys():
            self._claims.take(role)
        return any(it.heard > self._heard_when_idle.setdefault(it.id, it.heard) for it in siblings)

    def _flush_releases(self) -> None:
        for step_id, ending in list(self._to_release.items()):
            self._claims.release(step_id, *ending)
            del self._to_release[step_id]

    def _keep_beating(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                self._beat()

    def _beat(self) -> None:
        now = self._run.model_copy(update=self._describe_progress() | {"heard": time.time()})
        self._store.files.write(now.path, now.to_bytes())
