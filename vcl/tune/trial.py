"""What runs inside a Tune trial. The driver imports this, so torch loads only when it is called."""

import time
from typing import Any

from ray import tune

from vcl.worker.job import Job

REPORT_SECONDS = 1.0


def run_trial(config: dict[str, Any]) -> None:
    job: Job = config["job"]
    reported = time.monotonic()

    def report(progress: float, detail: str) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_SECONDS:
            tune.report({"progress": progress, "detail": detail})
            reported = time.monotonic()

    if job.allocation.workers > 1:
        from vcl.tune.ray_train import train_in_parallel

        result = train_in_parallel(job, report)
    else:
        from vcl.worker.execute import execute

        result = execute(job, report)
    if result.status == "failed" and job.allocation.gpus:
        tune.report({"step_result": result})
        raise RuntimeError("A CUDA error outlasts its step, so this actor must not be reused.")
    tune.report({"step_result": result, "done": True})


def trial_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    allocation = config["job"].allocation
    if allocation.workers > 1:
        # Trials that held CPUs could leave none for their own workers, and wait for ever.
        return tune.PlacementGroupFactory([{"memory": 1}])
    bundle = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    if allocation.accelerator:
        bundle[f"accelerator_type:{allocation.accelerator}"] = 0.001
    return tune.PlacementGroupFactory([bundle])
