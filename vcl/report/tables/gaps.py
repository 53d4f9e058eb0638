"""How far the results of some sweeps are from the published figures, in one table."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean

from vcl.protocols.metric import Metric
from vcl.protocols.registry import describe_metric
from vcl.report.tables.table import Table
from vcl.report.tables.text import NOT_APPLICABLE, TextCell, TextTable

_HEADER = ["Sweep", "Metric", "Published", "Measured", "Mean gap", "Mean absolute", "Largest gap"]


def gaps_table(tables: Sequence[Table]) -> TextTable:
    rows = []
    overall: dict[str, dict[Hashable, float | None]] = defaultdict(dict)
    for table in tables:
        gaps: dict[str, list[float | None]] = defaultdict(list)
        for (cell, name), figure in (table.published or {}).items():
            gap = table.gaps.get((cell, name))
            gaps[name].append(gap)
            # A paper repeats its main result in each ablation.
            steps = tuple(result.run.evaluations[-1].id for result in table.sweep.by_cell[cell])
            overall[name][steps, figure.value] = gap
        rows += [_row(table.sweep.plan.name, describe_metric(it), gaps[it]) for it in gaps]
    notes = ["A gap is the mean measured here minus the published figure."]
    if not rows:
        notes = ["No published figure applies to these cells."]
    elif len(tables) > 1:
        rows += [_row("all", describe_metric(it), [*overall[it].values()]) for it in overall]
        notes.append("In `all`, a figure that several sweeps share counts once.")
    return TextTable("Gaps to the published figures", _HEADER, rows, notes)


def _row(name: str, metric: Metric, gaps: Sequence[float | None]) -> list[TextCell]:
    measured = [gap for gap in gaps if gap is not None]
    figures = [NOT_APPLICABLE] * 3
    if measured:
        figures = [
            metric.format(fmean(measured), "+"),
            metric.format(fmean(map(abs, measured))),
            metric.format(max(measured, key=abs), "+"),
        ]
    return [*map(TextCell, [name, metric.label, str(len(gaps)), str(len(measured)), *figures])]
