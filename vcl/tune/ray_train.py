"""A training on several workers, which its trial starts through Ray Train."""

import contextlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import psutil
import ray
from ray import train
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from vcl.store.attempt import Attempt
from vcl.store.ledger import HEARTBEAT_SECONDS
from vcl.store.store import Store
from vcl.tune.actors import execute_here, node_selector, on_this_node
from vcl.tune.ray_internals import join_process_group
from vcl.worker.inheritance import Inheritance
from vcl.worker.job import WORKER_LOST, Job, Report, StepResult


class _Unfinished(Exception):
    """Raised in a worker so that Train stops the others, which may be waiting for it."""


def train_in_parallel(job: Job, inheritance: Inheritance, report: Report) -> StepResult:
    allocation = job.allocation
    attempt = Attempt(Store(job.run.results_store), job.step.id, job.attempt)
    with (
        tempfile.TemporaryDirectory(prefix="vcl-train-", ignore_cleanup_errors=True) as folder,
        ThreadPoolExecutor(1) as thread,
    ):
        trainer = TorchTrainer(
            # Not in the loop's config, which Train records.
            lambda: _work(job, inheritance),
            torch_config=_Config(backend="nccl" if allocation.gpus else "gloo"),
            scaling_config=train.ScalingConfig(
                num_workers=allocation.workers,
                use_gpu=allocation.gpus > 0,
                resources_per_worker={"CPU": allocation.cpus, "GPU": allocation.gpus},
                accelerator_type=allocation.accelerator,
                label_selector=node_selector(allocation) or None,
            ),
            run_config=train.RunConfig(name=job.attempt, storage_path=folder),
        )
        fitting = thread.submit(trainer.fit)
        while not wait([fitting], timeout=HEARTBEAT_SECONDS).done:
            _relay_progress(attempt, report)
        try:
            fitting.result()
        except train.TrainingFailedError as error:
            return _result_of(error)
    return StepResult("done")


def _work(job: Job, inheritance: Inheritance) -> None:
    inheritance.adopt(job)
    result = execute_here(job, lambda *progress: None)
    if result.status != "done":
        raise _Unfinished(result)


def _result_of(error: Exception) -> StepResult:
    """When one worker fails, the others are interrupted. The failure is what counts."""
    raised = [
        *getattr(error, "worker_failures", {}).values(),
        getattr(error, "controller_failure", None),
    ]
    results = [failure.args[0] for failure in raised if isinstance(failure, _Unfinished)]
    results.sort(key=lambda result: (result.status == "interrupted", result == WORKER_LOST))
    return results[0] if results else WORKER_LOST


def _relay_progress(attempt: Attempt, report: Report) -> None:
    with contextlib.suppress(OSError, ValueError):
        beat = attempt.read_heartbeat()
        report(beat.progress, beat.detail, 0.0)


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        # NCCL would fail on a broken GPU first, without saying whose it is.
        if backend_config.backend == "nccl":
            for fault in filter(None, worker_group.execute(_check_gpu)):
                raise _Unfinished(fault)
        if len(set(worker_group.execute(_join_network))) > 1:
            return super().on_start(worker_group, backend_config)
        # Workers on one machine meet in a file, since torch's TCPStore listens on every interface.
        path = worker_group.execute_single(0, lambda: tempfile.mkstemp(prefix="vcl-group-")[1])
        count, backend, url = len(worker_group), backend_config.backend, f"file://{path}"
        start = worker_group.execute_single_async
        ray.get(
            [start(rank, join_process_group, backend, rank, count, url) for rank in range(count)]
        )


class _Config(TorchConfig):
    @property
    def backend_cls(self) -> type[_Backend]:
        return _Backend


def _check_gpu() -> StepResult | None:
    from vcl.worker.failures import check_gpu

    # Train selects each worker's card only after this.
    fault = check_gpu(get_device().index)
    return fault and on_this_node(fault)


def _join_network() -> str:
    """Keeps gloo to the interface that Ray uses, and says which machine this is."""
    address = ray.util.get_node_ip_address()
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
    return address if address == "127.0.0.1" else ray.get_runtime_context().get_node_id()
