"""Decides what each step runs on, from what the machine or the cluster can supply."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vcl.config.settings import Settings
from vcl.errors import InputError, notify
from vcl.store.records import StepKind
from vcl.tune.autoscaler import find_autoscaler
from vcl.worker.job import Allocation

_DECODING_CPUS = 8
JOINING_SECONDS = 15 * 60


@dataclass(frozen=True)
class NodeType:
    cpus: float
    gpus: float
    count: int
    """How many there are, or may be once the cluster has scaled up."""
    accelerators: frozenset[str] | None = frozenset()
    """As Ray knows them. It starts no node for an accelerator that the node's type omits.

    None if they show only once the node runs.
    """

    def offers(self, accelerator: str | None) -> bool:
        return not accelerator or self.accelerators is None or accelerator in self.accelerators


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[NodeType]
    limit: int | None = None
    """How many nodes may run steps at once, over all types."""
    scales: bool = False
    """Whether nodes may start that do not exist yet."""

    def allocate(self, settings: Settings[Any], kind: StepKind, width: int) -> Allocation:
        """`width` is how many steps could run at once: a narrow sweep gets more CPUs for each."""
        asked = settings.resources
        workers = asked.workers if kind == "train" else 1
        gpus, cpus, accelerator = asked.gpus, asked.cpus, asked.accelerator
        if gpus is None:
            gpus = 1 if any(node.gpus for node in self._offering(None)) else 0
        timed = kind == "evaluate" and settings.eval.timing
        if timed:
            gpus = math.ceil(gpus)
        usable = [node for node in self._offering(accelerator) if node.gpus >= gpus]
        if usable and gpus:
            shares = [int(node.cpus * gpus / node.gpus) for node in usable]
            cpus = cpus or max(1, min(_DECODING_CPUS, *shares))
        elif usable:
            smallest = min(node.cpus for node in usable)
            total = sum(node.cpus * node.count for node in usable)
            share = total // (width * asked.workers)
            cpus = int(smallest) if timed else cpus or int(max(1, min(smallest, share)))
        allocation = Allocation(workers, cpus or 1, gpus, accelerator)
        if self.slots(allocation) < 1:
            raise InputError(
                f"A step needs {workers} × ({allocation.cpus} CPUs, {gpus:g} GPUs"
                f"{f' of type {accelerator}' if accelerator else ''}), but "
                f"at most there can be {self}. {self._advice(accelerator)}"
            )
        return allocation

    def slots(self, allocation: Allocation) -> int:
        """How many such steps can run at once."""

        def fit(node: NodeType) -> int:
            # The margin is for shares such as 0.1, of which a float fits only nine.
            by_gpu = node.gpus * int(1 / allocation.gpus + 1e-9) if allocation.gpus else node.cpus
            return int(min(node.cpus // allocation.cpus, by_gpu))

        workers, room = 0, math.inf if self.limit is None else self.limit
        for node in sorted(self._offering(allocation.accelerator), key=fit, reverse=True):
            count = int(min(node.count, room))
            workers, room = workers + fit(node) * count, room - count
        return workers // allocation.workers

    def without(self, count: int) -> "Capacity":
        """With so many nodes fewer of each type, since a faulty node still holds its place."""
        nodes = [replace(node, count=max(0, node.count - count)) for node in self.nodes]
        return replace(self, nodes=nodes, limit=self.limit and max(0, self.limit - count))

    def _offering(self, accelerator: str | None) -> list[NodeType]:
        return [node for node in self.nodes if node.cpus >= 1 and node.offers(accelerator)]

    def _advice(self, accelerator: str | None) -> str:
        if not self._offering(None):
            return "No node offers a CPU: add workers to the cluster."
        if not self._offering(accelerator):
            known = sorted({name for node in self.nodes for name in node.accelerators or ()})
            return (
                f"The known types are: {', '.join(known) or 'none'}. Change resources.accelerator, "
                f"or add accelerator_type:{accelerator} to the resources of a node type."
            )
        return "Lower resources.workers, .cpus or .gpus."

    def __str__(self) -> str:
        shown = self._offering(None) or self.nodes
        text = " and ".join(
            f"{node.count} × ({node.cpus:g} CPUs, {node.gpus:g} GPUs)" for node in shown
        )
        count = sum(node.count for node in self._offering(None))
        capped = self.limit is not None and self.limit < count
        return f"{text}, {self.limit} nodes in all" if capped else text


def node_type(resources: dict[str, float], count: int) -> NodeType:
    """From Ray's own description of a node."""
    prefix = "accelerator_type:"
    kinds = frozenset(name.removeprefix(prefix) for name in resources if name.startswith(prefix))
    return NodeType(resources.get("CPU", 0), resources.get("GPU", 0), count, kinds)


def declared_capacity(config: dict[str, Any]) -> Capacity | None:
    """From an autoscaler's config. None if it leaves some node's resources to be detected."""
    types, limit = config.get("available_node_types", {}), config.get("max_workers")
    nodes = []
    for name, declared in types.items():
        is_head = name == config["head_node_type"]
        count = declared.get("max_workers", 0 if is_head else config.get("max_workers", 0))
        count = min(count, config.get("max_workers", count)) + is_head
        if count and "CPU" not in declared["resources"]:
            return None
        nodes.append(node_type(declared["resources"], count))
        if is_head and limit is not None and nodes[-1].cpus:
            limit += 1
    if not nodes:
        return None
    scales = sum(node.count for node in nodes) > 1
    return Capacity([node for node in nodes if node.count], limit, scales)


def cluster_capacity() -> Capacity:
    """The connected cluster's node types if it scales, and otherwise its nodes."""
    autoscaler = find_autoscaler()
    if autoscaler is None:
        return Capacity(_live_nodes())
    if capacity := declared_capacity(autoscaler.config):
        return capacity
    # Machines over SSH declare nothing, and `ray up` returns while they are still being set up.
    types = autoscaler.config.get("available_node_types", {}).values()
    expected = 1 + sum(declared.get("min_workers", 0) for declared in types)
    return Capacity(_await_nodes(expected, JOINING_SECONDS - (autoscaler.age or 0)))


def _await_nodes(expected: int, seconds: float) -> list[NodeType]:
    deadline = time.monotonic() + seconds
    if len(nodes := _live_nodes()) < expected and seconds > 0:
        notify(f"{len(nodes)} of {expected} machines have joined. Waiting for the others.")
    while len(nodes := _live_nodes()) < expected and time.monotonic() < deadline:
        time.sleep(1)
    if len(nodes) < expected:
        notify(f"Only {len(nodes)} of {expected} machines have joined. `ray monitor` says why.")
    return nodes


def fits_live_nodes(allocation: Allocation) -> bool:
    """Without the nodes that it avoids."""
    return Capacity(_live_nodes(allocation.avoided_nodes)).slots(allocation) > 0


def _live_nodes(excluded: Sequence[str] = ()) -> list[NodeType]:
    import ray

    nodes = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in excluded]
    return [node_type(node["Resources"], 1) for node in nodes]
