"""A cross-dataset run's matrix and metrics, from its many few-shot evaluations."""

from collections.abc import Sequence

from vcl.planning.plan import Cell, Run
from vcl.protocols.metrics import average_accuracy, backward_transfer, forward_transfer


def datasets_of(cell: Cell) -> list[str]:
    """The trained sets in their order, and then the held-out ones."""
    return [*cell.settings["tasks.sequence"], *cell.settings.get("tasks.held_out", [])]


def transfer_matrix(run: Run, cell: Cell, accuracies: Sequence[float]) -> list[list[float]]:
    """R[i][t], the accuracy on set i after stage t, given that of each of the run's evaluations."""
    scores = _by_place(run, accuracies)
    stages = range(len(cell.settings["tasks.sequence"]))
    return [[scores[dataset, stage] for stage in stages] for dataset in datasets_of(cell)]


def transfer_metrics(run: Run, cell: Cell, accuracies: Sequence[float]) -> dict[str, float]:
    matrix, scores = transfer_matrix(run, cell, accuracies), _by_place(run, accuracies)
    metrics = {"accuracy": average_accuracy(matrix)}
    if untrained := [scores[dataset, None] for dataset in cell.settings["tasks.sequence"][1:]]:
        metrics["backward_transfer"] = backward_transfer(matrix)
        metrics["forward_transfer"] = forward_transfer(matrix, untrained)
    return metrics


def _by_place(run: Run, accuracies: Sequence[float]) -> dict[tuple[str, int | None], float]:
    places = [(evaluation.dataset, evaluation.stage) for evaluation in run.evaluations]
    return dict(zip(places, accuracies, strict=True))
