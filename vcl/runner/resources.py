"""Decides what each step runs on, from what the machine or the cluster can supply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vcl.errors import InputError
from vcl.runner.job import Allocation
from vcl.store.records import Step

_DECODING_CPUS = 8


@dataclass(frozen=True)
class NodeType:
    cpus: float
    gpus: float
    count: int
    """How many there are, or may be once the cluster has scaled up."""
    accelerators: frozenset[str] = frozenset()
    """Empty where Ray does not know them yet."""


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[NodeType]

    def allocate(self, step: Step, width: int) -> Allocation:
        """`width` is how many steps could run at once: a narrow sweep gets more CPUs for each."""
        settings = step.settings
        workers = settings["resources.workers"] if step.kind == "train" else 1
        gpus, cpus = settings["resources.gpus"], settings["resources.cpus"]
        if gpus is None:
            gpus = 1 if any(node.gpus for node in self.nodes) else 0
        timed = step.kind == "evaluate" and settings["eval.timing"]
        if timed:
            gpus = math.ceil(gpus)
        usable = [node for node in self.nodes if node.cpus >= 1 and node.gpus >= gpus]
        if usable and gpus:
            shares = [int(node.cpus * gpus / node.gpus) for node in usable]
            cpus = cpus or max(1, min(_DECODING_CPUS, *shares))
        elif usable:
            smallest, total = (
                min(it.cpus for it in usable),
                sum(it.cpus * it.count for it in usable),
            )
            share = total // (width * settings["resources.workers"])
            cpus = int(smallest) if timed else cpus or int(max(1, min(smallest, share)))
        allocation = Allocation(workers, cpus or 1, gpus, settings["resources.accelerator"])
        if self.slots(allocation) < 1:
            raise InputError(
                f"A step needs {workers} × ({allocation.cpus} CPUs, {gpus:g} GPUs"
                f"{f' of type {allocation.accelerator}' if allocation.accelerator else ''}), but "
                f"at most there can be {self}. Lower resources.workers, .cpus or .gpus."
            )
        return allocation

    def slots(self, allocation: Allocation) -> int:
        """How many such steps can run at once."""
        workers = 0
        for node in self.nodes:
            wanted = allocation.accelerator
            if wanted and (
                not node.gpus or (node.accelerators and wanted not in node.accelerators)
            ):
                continue
            by_gpu = node.gpus * (1 // allocation.gpus) if allocation.gpus else node.cpus
            workers += int(min(node.cpus // allocation.cpus, by_gpu)) * node.count
        return workers // allocation.workers

    def __str__(self) -> str:
        return " and ".join(
            f"{it.count} × ({it.cpus:g} CPUs, {it.gpus:g} GPUs)" for it in self.nodes
        )


def node_type(resources: dict[str, float], count: int) -> NodeType:
    """From Ray's own description of a node."""
    prefix = "accelerator_type:"
    kinds = frozenset(name.removeprefix(prefix) for name in resources if name.startswith(prefix))
    return NodeType(resources.get("CPU", 0), resources.get("GPU", 0), count, kinds)


def cluster_capacity() -> Capacity:
    """The connected cluster's node types if it scales, and otherwise its nodes."""
    import ray

    config = ray._private.state.state.get_cluster_config()
    groups = config.node_group_configs if config else []
    # A negative maximum is Ray's "no limit".
    scaling = [
        node_type(dict(it.resources), it.max_count if it.max_count >= 0 else 1000) for it in groups
    ]
    if any(node.cpus and node.count for node in scaling):
        return Capacity([node for node in scaling if node.count])
    return Capacity([node_type(node["Resources"], 1) for node in ray.nodes() if node["Alive"]])
