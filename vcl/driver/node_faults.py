"""The nodes that have turned out unable to run some steps."""

from dataclasses import replace

from vcl.store.records import Step
from vcl.worker.job import GPU, STORE, Allocation, NodeFault, StepResult


class NodeFaults:
    def __init__(self) -> None:
        self._results: dict[NodeFault, StepResult] = {}

    def add(self, result: StepResult) -> bool:
        """Whether it is news."""
        assert result.node_fault
        return self._results.setdefault(result.node_fault, result) is result

    def affecting(self, step: Step, allocation: Allocation) -> list[StepResult]:
        """A node without a GPU or a model still runs the steps that need neither."""
        needs = {STORE, step.weights, *([GPU] if allocation.gpus else [])}
        return [result for fault, result in self._results.items() if fault.lacks in needs]

    def avoided(self, step: Step, allocation: Allocation) -> Allocation:
        faults = (result.node_fault for result in self.affecting(step, allocation))
        return replace(allocation, avoided_nodes=tuple(sorted({it.node for it in faults if it})))
