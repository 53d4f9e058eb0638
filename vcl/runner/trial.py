"""What runs inside a Tune trial. The driver imports this, so torch loads only when it is called."""

import time
from typing import Any

from ray import tune

from vcl.runner.job import Job

REPORT_SECONDS = 1.0


def run_trial(config: dict[str, Any]) -> None:
    from vcl.runner.execute import execute

    job: Job = config["job"]
    reported = time.monotonic()

    def report(progress: float, detail: str) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_SECONDS:
            tune.report({"progress": progress, "detail": detail})
            reported = time.monotonic()

    tune.report({"ending": execute(job, report), "done": True})


def trial_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    allocation = config["job"].allocation
    bundle = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    if allocation.accelerator:
        bundle[f"accelerator_type:{allocation.accelerator}"] = 0.001
    return tune.PlacementGroupFactory([bundle])
