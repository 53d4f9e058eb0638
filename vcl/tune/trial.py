"""What runs inside a Tune trial. The driver imports this, so torch loads only when it is called."""

from typing import Any

from ray import tune

from vcl.tune.actors import execute_here, node_selector
from vcl.worker.inheritance import Inheritance
from vcl.worker.job import Job, throttled


def run_trial(config: dict[str, Any], inheritance: Inheritance) -> None:
    job: Job = config["job"]
    inheritance.adopt(job)
    report = throttled(lambda *progress: tune.report({"progress": progress}))
    if job.allocation.workers > 1:
        from vcl.tune.ray_train import train_in_parallel

        result = train_in_parallel(job, inheritance, report)
    else:
        result = execute_here(job, report)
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
    selector = node_selector(allocation)
    return tune.PlacementGroupFactory(
        [bundle], bundle_label_selector=[selector] if selector else None
    )
