"""Runs one attempt at a step in this process, from its provenance to its marker."""

import contextlib
import logging
import math
import socket
import time
import traceback
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from vcl.devices import autocast_dtype, resolve_precision
from vcl.errors import DamagedFile, InputError, StepError, StepPaused, StepStopped, StorageError
from vcl.methods.registry import Registry
from vcl.methods.variants import check_trained, check_untrained
from vcl.planning.identity import digest, stage_identity
from vcl.protocols import timing
from vcl.protocols.bootstrap import marker_fields
from vcl.protocols.context import EvaluationOutput, StepContext
from vcl.store.attempt import Attempt, attempts_at
from vcl.store.files import OUTAGE_SECONDS
from vcl.store.ledger import read_marker
from vcl.store.records import Marker, Provenance
from vcl.store.store import Store
from vcl.training.checkpoints import checkpoint_paths
from vcl.training.loop import Trainer
from vcl.training.shared_stages import SharedStages
from vcl.training.workers import Workers
from vcl.worker import failures
from vcl.worker.context import open_context
from vcl.worker.encode import encode_shard
from vcl.worker.gpu import free_memory
from vcl.worker.heap import reusing_freed_memory
from vcl.worker.heartbeat import HeartbeatWriter
from vcl.worker.job import STORE, Job, Report, StepResult
from vcl.worker.log import capture_log
from vcl.worker.provenance import cpu_model, library_versions, upload_sources

log = logging.getLogger(__name__)

SMOKE_UPDATES = 2


def execute(job: Job, report: Report, *, debug: bool = False) -> StepResult:
    """An error that would recur is recorded in the store and returned, or raised if `debug`."""
    if job.allocation.gpus and (fault := failures.check_gpu()):
        return fault
    workers, store = Workers.current(use_gpu=job.allocation.gpus > 0), None
    try:
        store = Store(job.run.results_store, OUTAGE_SECONDS)
        if not store.exists:
            return failures.node_fault(STORE, f"cannot see {store.url}.")
        if workers.agree(_is_finished(job, store)):
            return StepResult("done")
        attempt = Attempt(store, job.step.id, job.attempt)
        with (
            capture_log(attempt, workers.rank, streams=not debug) as step_log,
            HeartbeatWriter(attempt, step_log, workers.leads, not debug) as heartbeat,
            contextlib.nullcontext() if job.allocation.gpus else reusing_freed_memory(),
        ):
            return Execution(job, attempt, workers, heartbeat, report).run(debug)
    except InputError as error:
        if debug:
            raise
        return failures.node_fault(STORE, f"cannot use the store. {error}", bad_input=True)
    except Exception as error:
        if store is None and isinstance(error, StorageError):
            # Only the driver can tell an outage from a node that is cut off.
            fault = failures.node_fault(STORE, f"cannot use the store. {error}")
            return replace(fault, status="interrupted")
        if interruption := failures.interruption(error, workers):
            return interruption
        raise
    finally:
        free_memory(had_method=job.step.kind != "encode")


def _is_finished(job: Job, store: Store) -> bool:
    """Another driver may have got here first."""
    marker = read_marker(store, job.step.id)
    return marker is not None and marker.generation >= job.generation


class Execution:
    def __init__(
        self,
        job: Job,
        attempt: Attempt,
        workers: Workers,
        heartbeat: HeartbeatWriter,
        report: Report,
    ) -> None:
        self.job, self.step, self.workers = job, job.step, workers
        self.attempt, self.store = attempt, attempt.store
        self._heartbeat, self._report = heartbeat, report

    def run(self, debug: bool) -> StepResult:
        torch.set_num_threads(self.job.allocation.cpus)
        try:
            self._attempt_step()
        except StepStopped as stop:
            self.attempt.fail(str(stop), status="stopped")
            return StepResult("stopped", str(stop))
        except Exception as error:
            interruption = failures.interruption(error, self.workers)
            if interruption := interruption or failures.retry_with_less_memory(error, self.step):
                log.info("The step was interrupted: %s", interruption.cause)
                return interruption
            log.exception("The step failed.")
            result = failures.failure(error, self.job)
            self.attempt.fail(result.cause, traceback.format_exc())
            if debug:
                raise
            return result
        return StepResult("done", caching_seconds=self._caching_seconds)

    @property
    def _caching_seconds(self) -> float:
        return self._heartbeat.speed.caching if self._heartbeat.speed else 0.0

    def _attempt_step(self) -> None:
        step, began, registry = self.step, time.monotonic(), Registry(self.job.run.code)
        parent = read_marker(self.store, step.parent) if step.parent else None
        if step.parent and not (parent and parent.weights):
            raise StepError(
                f"The training {step.parent} has no result in {self.store.url}/done any more. "
                "Repeat the command to train it again."
            )
        if parent and Attempt.of(self.store, parent).is_pruned():
            raise StepError(
                f"The weights of {step.parent} were pruned during this run. "
                "Repeat the command to train it again."
            )
        provenance = self._provenance(parent, registry)
        earlier = self._resumable(provenance)
        if self.workers.leads:
            self.attempt.write_provenance(provenance)
        log.info("Started to %s on %s, at seed %d.", step.kind, provenance.hardware, step.seed)
        weights, output, space = list[str](), EvaluationOutput({}), None
        with open_context(
            step,
            registry,
            Store(self.job.run.data_store, OUTAGE_SECONDS),
            self.workers.device,
            gpu_share=self.job.allocation.gpus,
            generation=self.job.generation,
            store=self.store,
            parent=parent,
            report=self._progress,
            smoke=self.job.run.smoke,
            cache_version=f"{provenance.source_hash}-{provenance.generation}",
        ) as context:
            self._heartbeat.speed = speed = context.source.speed
            if step.kind == "train":
                trainer = self._train(context, earlier)
                weights, began = trainer.weights, began - trainer.earlier_seconds
            elif step.kind == "encode":
                space = encode_shard(context, self.attempt)
            else:
                output = self._evaluate(context)
            stream, usage = context.source.stream, speed.usage()
            log.info("%s.", usage.description)
            log.info("Finished. Fetched %d videos and decoded %d.", stream.fetched, stream.decoded)
        if self.workers.leads:
            shared = {name: value for name, value in provenance if name in Marker.model_fields}
            self._finish(
                Marker(
                    step_id=step.id,
                    kind=step.kind,
                    parent=step.parent,
                    stands_in_for=list(self.job.stands_in_for),
                    metrics=output.metrics,
                    weights=weights,
                    space=space,
                    finished=time.time(),
                    seconds=time.monotonic() - began,
                    restarts=len(earlier),
                    usage=usage,
                    **marker_fields(output.replicates),
                    **shared,
                )
            )

    def _train(self, context: StepContext[Any], earlier: list[Attempt]) -> Trainer:
        method, tasks = context.runner.prepare_training(context)
        check_trained(method, [data.task for data in tasks])
        hook = self.job.after_epoch
        device = self.workers.device
        arithmetic = [device.type, autocast_dtype(context.settings.train.precision, device)]
        code = [context.cache_version, str(self.job.run.commit)]
        version = [code, arithmetic, method.context.classes, method.context.task_sizes]
        shared = SharedStages(
            self.store,
            self.workers,
            lambda stage: digest([stage_identity(self.step, stage.name, stage.ignores), version]),
        )
        trainer = Trainer(
            method,
            self.attempt,
            earlier,
            self.workers,
            self._progress,
            should_stop=self._heartbeat.should_stop,
            max_updates=SMOKE_UPDATES if context.smoke else None,
            after_epoch=partial(hook, context, method, self.workers) if hook else None,
            # A smoke run cuts its stages short, and a pruner watches every epoch.
            shared=None if context.smoke or hook else shared,
        )
        trainer.train(tasks)
        return trainer

    def _evaluate(self, context: StepContext[Any]) -> EvaluationOutput:
        if not context.parent:
            check_untrained(context.model_class, self.step.method)
        output = context.runner.evaluate(context)
        if not all(map(math.isfinite, output.metrics.values())):
            raise StepError(f"The evaluation's metrics are not all numbers: {output.metrics}.")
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
        self._heartbeat.advance(progress, detail)
        self._report(progress, detail, self._caching_seconds)
        # A training stops itself, where it can write a checkpoint.
        if self.step.kind != "train" and self._heartbeat.should_stop():
            raise StepPaused

    def _resumable(self, now: Provenance) -> list[Attempt]:
        """Earlier attempts at the same redo, with the same parent, code and precision."""
        resumable = []
        for attempt in attempts_at(self.store, self.step.id):
            # A power cut may have left its provenance unwritten, or empty.
            with contextlib.suppress(DamagedFile):
                then = attempt.read_provenance()
                fields = ("generation", "parent_attempt", "source_hash", "precision")
                if all(getattr(then, it) == getattr(now, it) for it in fields):
                    resumable += [attempt] if attempt.name != self.attempt.name else []
        return resumable

    def _provenance(self, parent: Marker | None, registry: Registry) -> Provenance:
        job, device = self.job, self.workers.device
        code = registry.version(self.step.method, as_imported=True).code
        precision = self.step.auto_precision or self.step.precision
        return Provenance(
            step=job.step,
            attempt=job.attempt,
            generation=job.generation,
            parent_attempt=parent.attempt if parent else None,
            started=time.time(),
            commit=job.run.commit.hash,
            dirty=job.run.commit.dirty,
            code=code,
            source_hash=code.digest,
            sources=upload_sources(self.step, registry, self.store, as_imported=True),
            precision=resolve_precision(precision, device),
            versions=library_versions(),
            hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else cpu_model(),
            host=socket.gethostname(),
            workers=self.workers.count,
            gpus=job.allocation.gpus,
            cpus=job.allocation.cpus,
        )
