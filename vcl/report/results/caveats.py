"""Warnings for results that may not belong side by side."""

from collections.abc import Iterator, Sequence

from vcl.planning.confounds import find_confounds
from vcl.planning.outdated import EDITED
from vcl.protocols.bootstrap import MIN_FREEDOM
from vcl.protocols.metric import TIMINGS, Metric
from vcl.report.results.measurements import is_old
from vcl.report.results.predictions import REDO_HINT
from vcl.report.results.runs import RunResult, SweepResults
from vcl.store.records import Marker


def find_caveats(sweep: SweepResults, metrics: Sequence[Metric]) -> list[str]:
    shown = [result for cell in range(len(sweep.by_cell)) for result in sweep.counted(cell)]
    markers = {
        step_id: marker
        for result in shown
        for step_id in result.run.step_ids
        if (marker := sweep.states[step_id].marker)
    }
    return [
        *find_confounds(sweep.plan),
        *_outdated(sweep, shown),
        *_without_scores(shown, metrics),
        *_few_sources(list(markers.values())),
        *_mixed_commits(list(markers.values())),
        *(_mixed_hardware(shown) if any(metric in TIMINGS for metric in metrics) else []),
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


def _few_sources(markers: Sequence[Marker]) -> Iterator[str]:
    if any(it.freedom is not None and it.freedom < MIN_FREEDOM for it in markers):
        yield (
            "Some test videos come from fewer than about four source groups, too few for an "
            "interval over videos. Import them with finer groups, or add other sources."
        )


def _mixed_commits(markers: Sequence[Marker]) -> list[str]:
    commits = {(marker.commit, bool(marker.dirty)) for marker in markers}
    if len(commits) < 2:
        return []
    names = sorted(describe_commit(commit and commit[:8], dirty) for commit, dirty in commits)
    return [f"The cells mix code revisions: {', '.join(names)}. `vcl explain ID` gives a step's."]


def _mixed_hardware(shown: Sequence[RunResult]) -> list[str]:
    timed = [result for result in shown if any(it.name in result.metrics for it in TIMINGS)]
    hardware = sorted({result.markers[-1].hardware or "unknown" for result in timed})
    if len(hardware) < 2:
        return []
    return [f"The timings mix hardware, so they cannot be compared: {', '.join(hardware)}."]


def describe_commit(commit: str | None, dirty: bool | None) -> str:
    return (commit or "unknown") + (" with uncommitted changes" if dirty else "")
