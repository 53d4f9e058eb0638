"""A step in a Ray actor, whether Tune or Train started it. Torch loads only when one runs."""

from dataclasses import replace

import ray

from vcl.environment import collector_paused
from vcl.worker.job import Allocation, Job, Report, StepResult


def execute_here(job: Job, report: Report) -> StepResult:
    with collector_paused():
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
