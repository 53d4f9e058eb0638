"""A table as the text that people read, ready to be set in any format."""

from dataclasses import dataclass, field
from itertools import groupby

from vcl.protocols.metric import Metric
from vcl.report.results.search import search_notes
from vcl.report.results.summary import Summary
from vcl.report.tables.table import Table

NOT_APPLICABLE = "–"
_ARROWS = {1: " ↑", -1: " ↓", 0: ""}


@dataclass(frozen=True)
class TextCell:
    text: str
    detail: str = ""
    """Follows the text, less prominently."""
    best: bool = False


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[TextCell]]
    notes: list[str] = field(default_factory=list)
    groups: list[tuple[str, int]] = field(default_factory=list)
    """A line above the header, if any: each heading, and how many columns it spans."""

    @property
    def flat_header(self) -> list[str]:
        """For formats with one header line."""
        above = [name for name, span in self.groups for _ in range(span)]
        return list(map(_joined, above, self.header)) if above else self.header


def table_text(table: Table) -> TextTable:
    axes, layout = table.sweep.axes, table.layout
    slots = [
        (column, metric)
        for column in range(len(layout.columns))
        for metric in table.metrics
        # In a sweep of several protocols, a column may have no cell with this metric.
        if any(
            (layout.cells.get((row, column)), metric.name) in table.summaries
            for row in range(len(layout.rows))
        )
    ]
    metric_in_title = len(table.metrics) == 1 and bool(layout.column_axes)
    names = [axes.describe(layout.column_axes, place) for place in layout.columns]
    header = [names[column] if metric_in_title else _heading(metric) for column, metric in slots]
    groups = []
    if layout.column_axes and not metric_in_title:
        groups = [("", 1)] * len(layout.row_axes)
        groups += [(names[at], len([*same])) for at, same in groupby(at for at, _ in slots)]
    rows = [
        [
            *(TextCell(label or NOT_APPLICABLE) for label in axes.labels(layout.row_axes, place)),
            *(_entry(table, layout.cells.get((row, column)), metric) for column, metric in slots),
        ]
        for row, place in enumerate(layout.rows)
    ]
    title = _joined(table.sweep.plan.name, _heading(table.metrics[0]) if metric_in_title else "")
    header = [*layout.row_axes, *(header or map(_heading, table.metrics))]
    rows = [row + [TextCell(NOT_APPLICABLE)] * (len(header) - len(row)) for row in rows]
    return TextTable(title, header, rows, _notes(table), groups if slots else [])


def _joined(*parts: str) -> str:
    return ": ".join(filter(None, parts))


def _heading(metric: Metric) -> str:
    return metric.label + _ARROWS[metric.direction]


def _entry(table: Table, cell: int | None, metric: Metric) -> TextCell:
    if cell is None or (key := (cell, metric.name)) not in table.summaries:
        return TextCell(NOT_APPLICABLE)
    summary = table.summaries[key]
    figure = (table.published or {}).get(key)
    published = f"[published {figure.value:g}]" if figure else ""
    if summary.mean is None:
        return TextCell(summary.status, published)
    margin = "" if summary.margin is None else f" ± {metric.format(summary.margin)}"
    detail = f"({_basis(summary)}) {published}".strip()
    return TextCell(metric.format(summary.mean) + margin, detail, key in table.best)


def _basis(summary: Summary) -> str:
    parts = [f"n={summary.n}"]
    if summary.over in ("episodes", "videos"):
        parts.append(f"over {summary.over}")
    if summary.outdated:
        parts.append("outdated")
    counted = "outdated" if summary.outdated else "done"
    parts += [f"{n} {status}" for status, n in summary.statuses.items() if status != counted]
    return ", ".join(parts)


def _protocol_notes(table: Table) -> list[str]:
    """A method implies its protocol, so nothing else shows that two rows are unlike."""
    methods: dict[str, dict[str, None]] = {}
    for cell in table.sweep.plan.cells:
        methods.setdefault(cell.protocol.name, {})[cell.settings["method.name"]] = None
    if len(methods) < 2 or "protocol" in table.sweep.axes.names:
        return []
    parts = [f"{protocol} ({', '.join(names)})" for protocol, names in methods.items()]
    return [f"The cells have different test sets: {' and '.join(parts)}."]


def _notes(table: Table) -> list[str]:
    axes, layout, summaries = table.sweep.axes, table.layout, table.summaries.values()
    notes = search_notes(table.sweep)
    shown = [*layout.row_axes, *layout.column_axes]
    fixed = [
        f"{axis}={axes.labels([axis], axes.places([axis])[0])[0]}"
        for axis in axes.names
        if axis not in shown and any(axes.labels([axis], axes.places([axis])[0]))
    ]
    if fixed:
        notes.append(f"At {', '.join(fixed)}.")
    notes += _protocol_notes(table)
    if any(summary.over == "seeds" for summary in summaries):
        notes.append("Mean ± 95% Student interval over n seeds.")
    if units := sorted({s.over for s in summaries if s.over and s.over != "seeds"}):
        notes.append(
            f"With one seed the 95% interval is over {' or '.join(units)}, "
            "and leaves out the variation between seeds."
        )
    if any(summary.margin == 0 for summary in summaries):
        notes.append("An interval of no width means that all seeds gave the same result.")
    if table.published:
        sources = dict.fromkeys(figure.source for figure in table.published.values())
        notes.append(f"Published figures were not measured here. From: {'; '.join(sources)}.")
    return notes
