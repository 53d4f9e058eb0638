"""What a table leaves out or does not rank, and why."""

from collections.abc import Iterator, Sequence

from vcl.planning.confounds import find_confounds
from vcl.planning.outdated import EDITED
from vcl.protocols.metric import TIMINGS, Metric
from vcl.report.results.measurements import is_old, timed_elsewhere
from vcl.report.results.predictions import REDO_HINT
from vcl.report.results.runs import RunResult, SweepResults


def find_caveats(sweep: SweepResults, metrics: Sequence[Metric]) -> list[str]:
    shown = [result for cell in range(len(sweep.by_cell)) for result in sweep.counted(cell)]
    return [
        *find_confounds(sweep.plan),
        *_outdated(sweep, shown),
        *_without_scores(shown, metrics),
        *(_timed_elsewhere(sweep) if any(metric in TIMINGS for metric in metrics) else []),
    ]


def _outdated(sweep: SweepResults, shown: Sequence[RunResult]) -> list[str]:
    def cause(step_id: str) -> str:
        if (reason := sweep.states[step_id].reason) != EDITED:
            return f"Why: {reason}. `vcl run` replaces them."
        return (
            f"The source of {sweep.plan.steps[step_id].method} has changed. `vcl run` replaces "
            "them, or `vcl keep` keeps them."
        )

    step_ids = (each.id for result in shown for each in result.run.evaluations)
    causes = {cause(step_id) for step_id in step_ids if sweep.states[step_id].reason}
    return [f"Outdated cells are not ranked or compared. {each}" for each in sorted(causes)]


def _without_scores(shown: Sequence[RunResult], metrics: Sequence[Metric]) -> Iterator[str]:
    old = sum(map(is_old, shown))
    if old and any(metric.of_predictions for metric in metrics):
        yield f"{old} runs kept no scores, so they may lack a metric. {REDO_HINT}"


def _timed_elsewhere(sweep: SweepResults) -> Iterator[str]:
    if others := timed_elsewhere(sweep):
        yield (
            f"Timings of {len(others)} runs are left out, since they are from other hardware than "
            f"the rest: {', '.join(sorted(set(others.values())))}. `vcl run --redo evaluate` "
            "times all again, and resources.accelerator keeps them on one kind of GPU."
        )
