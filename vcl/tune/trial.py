"""What runs inside a Tune trial. The driver imports this, so torch loads only when it is called."""

import math
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray import tune

from vcl.credentials import adopt_credentials
from vcl.worker.job import Allocation, Job, StepResult

REPORT_SECONDS = 1.0


@dataclass(frozen=True)
class Inheritance:
    """What a worker takes over from the driver.

    It travels through Ray's object store, since Tune writes a trial's config to disk.
    """

    credentials: tuple[str, ...] = field(repr=False)
    variables: dict[str, str] = field(repr=False)
    working_folders: list[str]

    def adopt(self, job: Job) -> None:
        adopt_credentials(self.credentials)
        os.environ.update(self.variables)
        # Only the user's own code imports from them.
        if job.run.code:
            sys.path[:0] = [folder for folder in self.working_folders if folder not in sys.path]


def run_trial(config: dict[str, Any], inheritance: Inheritance) -> None:
    job: Job = config["job"]
    inheritance.adopt(job)
    reported = -math.inf

    def report(progress: float, detail: str) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_SECONDS:
            tune.report({"progress": progress, "detail": detail})
            reported = time.monotonic()

    if job.allocation.workers > 1:
        from vcl.tune.ray_train import train_in_parallel

        result = train_in_parallel(job, inheritance, report)
    else:
        result = execute_here(job, report)
    if result.status == "failed" and job.allocation.gpus:
        tune.report({"step_result": result})
        raise RuntimeError("A CUDA error outlasts its step, so this actor must not be reused.")
    tune.report({"step_result": result, "done": True})


def execute_here(job: Job, report: Callable[[float, str], None]) -> StepResult:
    from vcl.worker.execute import execute

    return on_this_node(execute(job, report))


def on_this_node(result: StepResult) -> StepResult:
    if result.node_fault is None:
        return result
    node = ray.get_runtime_context().get_node_id()
    return replace(result, node_fault=replace(result.node_fault, node=node))


def node_selector(allocation: Allocation) -> dict[str, str]:
    avoided = ",".join(allocation.avoided_nodes)
    return {"ray.io/node-id": f"!in({avoided})"} if avoided else {}


def trial_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    allocation = config["job"].allocation
    if allocation.workers > 1:
        # Trials that held CPUs could leave none for their own workers, and wait for ever.
        return tune.PlacementGroupFactory([{"memory": 1}])
    bundle = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    if allocation.accelerator:
        bundle[f"accelerator_type:{allocation.accelerator}"] = 0.001
    selector = node_selector(allocation)
    return tune.PlacementGroupFactory(
        [bundle], bundle_label_selector=[selector] if selector else None
    )
