"""Runs one attempt at a step in this process, from its provenance to its marker."""

import contextlib
import logging
import socket
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from vcl.data.decoder_pool import DecoderLost
from vcl.errors import InputError, StepError, StepStopped, StorageError
from vcl.methods.registry import Registry
from vcl.protocols import timing
from vcl.protocols.context import EvaluationOutput, StepContext
from vcl.store.attempt import Attempt, attempts_at
from vcl.store.files import OUTAGE_SECONDS
from vcl.store.ledger import read_marker
from vcl.store.records import Marker, Provenance
from vcl.store.store import Store
from vcl.training.checkpoints import checkpoint_paths
from vcl.training.loop import Trainer
from vcl.training.workers import Workers
from vcl.worker.context import open_context
from vcl.worker.heartbeat import HeartbeatWriter
from vcl.worker.job import WORKER_LOST, Job, StepResult
from vcl.worker.provenance import cpu_model, library_versions

log = logging.getLogger(__name__)
Report = Callable[[float, str], None]

SMOKE_UPDATES = 2


def execute(job: Job, report: Report, *, reraise: bool = False) -> StepResult:
    """An error that would recur is recorded in the store and returned, or raised if `reraise`."""
    workers = Workers.current(use_gpu=job.allocation.gpus > 0)
    try:
        return Execution(job, report, workers).run(reraise)
    except Exception as error:
        if interruption := _interruption(error, workers):
            return interruption
        raise


def _interruption(error: Exception, workers: Workers) -> StepResult | None:
    """None for an error that another attempt would meet again."""
    if workers.lost_contact(error):
        return WORKER_LOST
    passing = isinstance(error, StorageError | DecoderLost)
    return StepResult("interrupted", str(error)) if passing else None


class Execution:
    def __init__(self, job: Job, report: Report, workers: Workers) -> None:
        self.job, self.step, self.workers = job, job.step, workers
        self.store = Store(job.run.results_store, OUTAGE_SECONDS)
        self.attempt = Attempt(self.store, job.step.id, job.attempt)
        self._heartbeat, self._report = HeartbeatWriter(self.attempt), report

    def run(self, reraise: bool) -> StepResult:
        if not self.store.exists:
            host = socket.gethostname()
            return StepResult("failed", f"The node {host} cannot see {self.store.url}.")
        if self.workers.agree(self._is_finished()):
            return StepResult("done")
        torch.set_num_threads(self.job.allocation.cpus)
        with self._heartbeat if self.workers.leads else contextlib.nullcontext():
            try:
                self._attempt_step()
            except StepStopped as stop:
                self.attempt.fail(str(stop), status="stopped")
                return StepResult("stopped", str(stop))
            except Exception as error:
                if interruption := _interruption(error, self.workers):
                    return interruption
                log.exception("The step failed.")
                cause = explain_failure(error)
                self.attempt.fail(cause, traceback.format_exc())
                if reraise:
                    raise
                return StepResult("failed", cause, bad_input=isinstance(error, InputError))
        return StepResult("done")

    def _is_finished(self) -> bool:
        """Another driver may have got here first."""
        marker = read_marker(self.store, self.step.id)
        return marker is not None and marker.generation >= self.job.generation

    def _attempt_step(self) -> None:
        step, began, registry = self.step, time.monotonic(), Registry(self.job.run.code)
        parent = read_marker(self.store, step.parent) if step.parent else None
        provenance = self._provenance(parent, registry.source_hash(step.method))
        earlier = self._resumable(provenance)
        if self.workers.leads:
            self.attempt.write_provenance(provenance)
        log.info("Started to %s on %s, at seed %d.", step.kind, provenance.hardware, step.seed)
        weights, output = list[str](), EvaluationOutput({})
        with open_context(
            step,
            registry,
            Store(self.job.run.data_store, OUTAGE_SECONDS),
            self.workers.device,
            store=self.store,
            parent_weights=parent.weights if parent else [],
            report=self._progress,
            smoke=self.job.run.smoke,
            cache_version=f"{provenance.source_hash}-{provenance.generation}",
        ) as context:
            if step.kind == "train":
                trainer = self._train(context, earlier)
                weights, began = trainer.weights, began - trainer.earlier_seconds
            else:
                output = self._evaluate(context)
            stream = context.source.stream
            log.info("Finished. Fetched %d videos and decoded %d.", stream.fetched, stream.decoded)
        if self.workers.leads:
            shared = provenance.model_dump(include=set(Marker.model_fields))
            self._finish(
                Marker(
                    step_id=step.id,
                    kind=step.kind,
                    parent=step.parent,
                    metrics=output.metrics,
                    episode_error=output.episode_error,
                    weights=weights,
                    finished=time.time(),
                    seconds=time.monotonic() - began,
                    restarts=len(earlier),
                    **shared,
                )
            )

    def _train(self, context: StepContext[Any], earlier: list[Attempt]) -> Trainer:
        method, tasks = context.runner.prepare_training(context)
        hook = self.job.after_epoch
        trainer = Trainer(
            method,
            self.attempt,
            earlier,
            self.workers,
            self._progress,
            max_updates=SMOKE_UPDATES if context.smoke else None,
            after_epoch=partial(hook, context, method, self.workers) if hook else None,
        )
        trainer.train(tasks)
        return trainer

    def _evaluate(self, context: StepContext[Any]) -> EvaluationOutput:
        output = context.runner.evaluate(context)
        for name, table in output.tables.items():
            self.attempt.write_table(name, table)
        if context.settings.eval.timing:
            output.metrics.update(timing.measure(context, self.workers))
        return output

    def _finish(self, marker: Marker) -> None:
        if not self.attempt.finish(marker):
            log.info("Another attempt finished first, and is the one that counts.")
        if self.step.kind == "train":
            for attempt in attempts_at(self.store, self.step.id):
                for path in checkpoint_paths(attempt):
                    self.store.files.delete(path)

    def _progress(self, progress: float, detail: str) -> None:
        self._heartbeat.progress, self._heartbeat.detail = progress, detail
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
            commit=job.run.commit.hash,
            dirty=job.run.commit.dirty,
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
