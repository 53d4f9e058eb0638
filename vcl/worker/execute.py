"""Runs one attempt at a step in this process, from its provenance to its marker."""

import contextlib
import logging
import socket
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from vcl.data.decoder_pool import DecoderLost
from vcl.errors import InputError, StepError, StorageError
from vcl.methods.registry import Registry
from vcl.protocols import timing
from vcl.protocols.context import Scores, StepContext
from vcl.search.pruning import Stopped, stop_if_behind
from vcl.store.attempt import Attempt, attempts_at
from vcl.store.ledger import read_marker
from vcl.store.records import Failure, Marker, Provenance
from vcl.store.store import Store
from vcl.training.checkpoints import checkpoint_paths
from vcl.training.loop import Trainer
from vcl.training.workers import Workers
from vcl.worker.context import PROTOCOLS, open_assignment
from vcl.worker.heartbeat import Monitor
from vcl.worker.job import Job, StepResult
from vcl.worker.provenance import cpu_model, library_versions

log = logging.getLogger(__name__)
Report = Callable[[float, str], None]

STORAGE_PATIENCE = 120.0
SMOKE_UPDATES = 2
_PASSING_ERRORS = (StorageError, DecoderLost)


def execute(job: Job, report: Report, *, reraise: bool = False) -> StepResult:
    """An error that would recur is recorded in the store and returned, or raised if `reraise`."""
    workers = Workers.current(use_gpu=job.allocation.gpus > 0)
    try:
        return Execution(job, report, workers).run(reraise)
    except Exception as error:
        if workers.lost_contact(error):
            return StepResult("interrupted", "one of its workers died or its node was lost.")
        if isinstance(error, _PASSING_ERRORS):
            return StepResult("interrupted", str(error))
        raise


class Execution:
    def __init__(self, job: Job, report: Report, workers: Workers) -> None:
        self.job, self.step, self.workers = job, job.step, workers
        self.store = Store(job.campaign.results_store, STORAGE_PATIENCE)
        self.attempt = Attempt(self.store, job.step.id, job.attempt)
        self._monitor, self._report = Monitor(self.attempt), report

    def run(self, reraise: bool) -> StepResult:
        if not self.store.exists:
            return StepResult(
                "failed", f"The node {socket.gethostname()} cannot see {self.store.url}."
            )
        if self.workers.agree(self._is_finished()):
            return StepResult("done")
        torch.set_num_threads(self.job.allocation.cpus)
        with self._monitor if self.workers.leads else contextlib.nullcontext():
            try:
                self._attempt_step()
            except Stopped as stop:
                step_id, name = self.step.id, self.attempt.name
                self.attempt.fail(
                    Failure(step_id=step_id, attempt=name, status="stopped", cause=str(stop))
                )
                return StepResult("stopped", str(stop))
            except Exception as error:
                if isinstance(error, _PASSING_ERRORS) or self.workers.lost_contact(error):
                    raise
                log.exception("The step failed.")
                failure = Failure(
                    step_id=self.step.id,
                    attempt=self.attempt.name,
                    cause=explain_failure(error),
                    traceback=traceback.format_exc(),
                )
                self.attempt.fail(failure)
                if reraise:
                    raise
                return StepResult("failed", failure.cause, bad_input=isinstance(error, InputError))
        return StepResult("done")

    def _is_finished(self) -> bool:
        """Another driver may have got here first."""
        marker = read_marker(self.store, self.step.id)
        return marker is not None and marker.generation >= self.job.generation

    def _attempt_step(self) -> None:
        step, began = self.step, time.monotonic()
        registry = Registry(self.job.campaign.code)
        parent = read_marker(self.store, step.parent) if step.parent else None
        provenance = self._provenance(parent, registry.source_hash(step.settings["method.name"]))
        earlier = self._resumable(provenance)
        if self.workers.leads:
            self.attempt.write_provenance(provenance)
        log.info("Started to %s on %s, at seed %d.", step.kind, provenance.hardware, step.seed)
        data_store = Store(self.job.campaign.data_store, STORAGE_PATIENCE)
        weights, scores = list[str](), Scores({})
        inherited = parent.weights if parent else []
        with open_assignment(
            step, registry, data_store, self.store, inherited, self.workers.device
        ) as assignment:
            assignment = replace(
                assignment,
                report=self._progress,
                smoke=self.job.campaign.smoke,
                edition=f"{provenance.source_hash}-{provenance.generation}",
            )
            if step.kind == "train":
                trainer = self._train(assignment, earlier)
                weights, began = trainer.weights, began - trainer.earlier_seconds
            else:
                scores = self._evaluate(assignment)
            stream = assignment.source.stream
            log.info("Finished. Fetched %d videos and decoded %d.", stream.fetched, stream.decoded)
        if self.workers.leads:
            shared = provenance.model_dump(include=set(Marker.model_fields))
            self._finish(
                Marker(
                    step_id=step.id,
                    kind=step.kind,
                    parent=step.parent,
                    metrics=scores.metrics,
                    episode_error=scores.episode_error,
                    weights=weights,
                    finished=time.time(),
                    seconds=time.monotonic() - began,
                    restarts=len(earlier),
                    **shared,
                )
            )

    def _train(self, assignment: StepContext, earlier: list[Attempt]) -> Trainer:
        method, lessons = PROTOCOLS[assignment.settings.protocol].prepare_training(assignment)
        limit = SMOKE_UPDATES if assignment.smoke else None
        trainer = Trainer(method, self.attempt, earlier, self.workers, self._progress, limit)
        if pruning := self.job.pruning:
            trainer.after_epoch = partial(stop_if_behind, pruning, assignment, method, self.workers)
        trainer.train(lessons)
        return trainer

    def _evaluate(self, assignment: StepContext) -> Scores:
        protocol = PROTOCOLS[assignment.settings.protocol]
        scores = protocol.evaluate(assignment)
        for name, table in scores.tables.items():
            self.attempt.write_table(name, table)
        if assignment.settings.eval.timing:
            scores.metrics.update(timing.measure(assignment, protocol, self.workers))
        return scores

    def _finish(self, marker: Marker) -> None:
        if not self.attempt.finish(marker):
            log.info("Another attempt finished first, and is the one that counts.")
        if self.step.kind == "train":
            for attempt in attempts_at(self.store, self.step.id):
                for path in checkpoint_paths(attempt):
                    self.store.files.delete(path)

    def _progress(self, progress: float, detail: str) -> None:
        self._monitor.progress, self._monitor.detail = progress, detail
        self._report(progress, detail)

    def _resumable(self, now: Provenance) -> list[Attempt]:
        """Earlier attempts from the same parent, with the same code, at the same redo."""
        resumable = []
        for attempt in attempts_at(self.store, self.step.id):
            # A power cut may have left its provenance unwritten, or empty.
            with contextlib.suppress(FileNotFoundError, ValueError):
                then = attempt.read_provenance()
                fields = ("generation", "parent_attempt", "source_hash")
                if all(getattr(then, it) == getattr(now, it) for it in fields):
                    resumable += [attempt] if attempt.name != self.attempt.name else []
        return resumable

    def _provenance(self, parent: Marker | None, source_hash: str) -> Provenance:
        job, device = self.job, self.workers.device
        return Provenance(
            step=job.step,
            attempt=job.attempt,
            generation=job.generation,
            parent_attempt=parent.attempt if parent else None,
            started=time.time(),
            commit=job.campaign.revision.commit,
            dirty=job.campaign.revision.dirty,
            source_hash=source_hash,
            versions=library_versions(),
            hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else cpu_model(),
            host=socket.gethostname(),
            workers=self.workers.count,
            gpus=job.allocation.gpus,
            cpus=job.allocation.cpus,
        )


def explain_failure(error: Exception) -> str:
    """One line, the same for every step that fails in the same way."""
    if isinstance(error, StepError | InputError):
        return str(error)
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
        return (
            "Out of memory. Set resources.activation_checkpointing=true, or lower "
            "train.micro_batch or eval.batch_size."
        )
    message = next(iter(str(error).splitlines()), "")
    return f"{type(error).__name__}: {message} (`vcl run --debug` reproduces it in-process)"
