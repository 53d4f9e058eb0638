"""Warnings for results that may not belong side by side."""

import contextlib
from collections.abc import Iterator, Sequence

from vcl.data.catalog import count_unchecked_reads
from vcl.errors import InputError
from vcl.planning.confounds import find_confounds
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
        *_outdated(shown),
        *_changed_sources(sweep, markers),
        *_unchecked_frames(sweep, markers),
        *_without_scores(shown, metrics),
        *_few_sources(list(markers.values())),
        *_mixed_commits(list(markers.values())),
        *(_mixed_hardware(shown) if any(metric in TIMINGS for metric in metrics) else []),
    ]


def _outdated(shown: Sequence[RunResult]) -> list[str]:
    if not any(result.status == "outdated" for result in shown):
        return []
    return [
        "Outdated cells come from an earlier revision of their method, or from a training that "
        "has been redone. `vcl run` replaces them."
    ]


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


def _changed_sources(sweep: SweepResults, markers: dict[str, Marker]) -> list[str]:
    changed = set()
    for step_id, marker in markers.items():
        method = sweep.plan.steps[step_id].method
        current = sweep.plan.source_hashes.get(method)
        if sweep.states[step_id].status == "done" and current not in (None, marker.source_hash):
            changed.add(method)
    return [
        f"The source of {method} has changed since some of its results were made. If the change "
        "alters its numbers, raise its revision, or run again with --redo train."
        for method in sorted(changed)
    ]


def _unchecked_frames(sweep: SweepResults, markers: dict[str, Marker]) -> list[str]:
    """Only the first release wrote markers without checksums."""
    old = [sweep.plan.steps[step_id] for step_id, it in markers.items() if not it.checksums]
    redo = "train" if any(step.kind == "train" for step in old) else "evaluate"
    caveats = []
    for name in sorted({step.dataset.partition("@")[0] for step in old}):
        with contextlib.suppress(InputError):  # A table can do without a damaged manifest.
            if count := count_unchecked_reads(sweep.store, name):
                caveats.append(
                    f"Some results come from a release that could take wrong frames from {count:,} "
                    f"of the videos of {name}, if those are HEVC or open-GOP H.264. "
                    f"Run again with --redo {redo}."
                )
    return caveats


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
