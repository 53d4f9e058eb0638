"""A table as the text that people read, ready to be set in any format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean

from vcl.protocols.metric import Metric
from vcl.report.results.labels import joined
from vcl.report.results.search import search_notes
from vcl.report.results.summary import Summary
from vcl.report.tables.numbers import (
    explain_means,
    explain_missing_intervals,
    format_error,
    format_number,
)
from vcl.report.tables.table import Table

NOT_APPLICABLE = "–"
_ARROWS = {1: "↑", -1: "↓", 0: ""}

Headings = list[tuple[str, int]]
"""A line above the header: each heading, and how many columns it spans."""


@dataclass(frozen=True)
class TextCell:
    text: str
    detail: str = ""
    """Comes last, less prominently."""
    best: bool = False
    figures: tuple[str, ...] = ()
    """Follow a number, as `± 0.4` does. Each starts below its like, so an absent one is empty."""


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[TextCell]]
    notes: list[str] = field(default_factory=list)
    groups: list[Headings] = field(default_factory=list)
    """From the top down."""
    row_axes: int = 0
    """How many of the first columns name the rows."""

    @property
    def flat_header(self) -> list[str]:
        """For formats with one header line."""
        above = [[name for name, span in line for _ in range(span)] for line in self.groups]
        return [joined(": ", names) for names in zip(*above, self.header, strict=True)]


def table_text(table: Table) -> TextTable:
    labels, layout = table.sweep.labels, table.layout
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
    paths = [
        [
            labels.describe([axis], (position,))
            for axis, position in zip(layout.column_axes, layout.columns[column], strict=True)
        ]
        + ([] if metric_in_title else [_heading(table, metric)])
        for column, metric in slots
    ] or [[_heading(table, metric)] for metric in table.metrics]
    header = [*map(labels.name, layout.row_axes), *(path[-1] for path in paths)]
    groups = [[("", 1)] * len(layout.row_axes) + line for line in _groups(paths)]

    bases = Counter(_basis(table, it) for it in table.summaries.values() if it.mean is not None)
    usual = max(bases, key=bases.__getitem__, default="")
    rows = [
        [
            *(TextCell(label or NOT_APPLICABLE) for label in labels.values(layout.row_axes, place)),
            *(_entry(table, layout.cells.get((row, at)), metric, usual) for at, metric in slots),
        ]
        for row, place in enumerate(layout.rows)
    ]
    rows = [row + [TextCell(NOT_APPLICABLE)] * (len(header) - len(row)) for row in rows]
    shown = _heading(table, table.metrics[0]) if metric_in_title else ""
    title = joined(": ", [table.sweep.plan.name, shown])
    notes = [*_setting_notes(table), *explain_means(table.sweep.plan, table.metrics)]
    notes += _error_notes(table)
    if usual:
        where = "in every cell" if len(bases) == 1 else "unless a cell says otherwise"
        notes.append(f"Seeds: {usual} {where}.")
    notes += [*_reference_notes(table), *table.sweep.leak_notes()]
    return TextTable(title, header, rows, notes, groups, len(layout.row_axes))


def _heading(table: Table, metric: Metric) -> str:
    return joined(" ", [table.sweep.labels.metric(metric), _ARROWS[metric.direction]])


def _groups(paths: Sequence[list[str]]) -> Iterator[Headings]:
    """A heading spans the columns that agree on it, and on all the headings above it."""
    for depth in range(1, len(paths[0])):
        yield [(path[-1], len([*same])) for path, same in groupby(it[:depth] for it in paths)]


def _entry(table: Table, cell: int | None, metric: Metric, usual_basis: str) -> TextCell:
    if cell is None or (key := (cell, metric.name)) not in table.summaries:
        return TextCell(NOT_APPLICABLE)
    summary, block = table.summaries[key], table.sweep.plan.table
    published = _published(table, cell, metric)
    if summary.mean is None:
        # A run that is done, and kept no scores, has no metric that comes from them.
        return TextCell(NOT_APPLICABLE if summary.status == "done" else summary.status, published)
    gain = table.gains.get(key)
    figures = (
        format_error(block, metric, summary),
        "" if gain is None else f"({format_number(block, metric, gain, '+')})",
    )
    basis = _basis(table, summary)
    remarks = ", ".join([*([] if basis == usual_basis else [basis]), *_unfinished(summary)])
    detail = f"{remarks and f'({remarks})'} {published}".strip()
    return TextCell(format_number(block, metric, summary.mean), detail, key in table.best, figures)


def _basis(table: Table, summary: Summary) -> str:
    """What a cell's figures rest on. That of most cells is said once, below the table."""
    block = table.sweep.plan.table
    unusual = block.error == "interval" and summary.over not in (
        None,
        block.over,
        "seeds and videos",
    )
    return f"n={summary.n}" + (f", over {summary.over}" if unusual else "")


def _unfinished(summary: Summary) -> list[str]:
    counted = "outdated" if summary.outdated else "done"
    others = [f"{n} {status}" for status, n in summary.statuses.items() if status != counted]
    return ["outdated", *others] if summary.outdated else others


def _published(table: Table, cell: int, metric: Metric) -> str:
    if not (figure := (table.published or {}).get((cell, metric.name))):
        return ""
    block, gap = table.sweep.plan.table, table.gaps.get((cell, metric.name))
    # The paper's figure is never rounded, and gets trailing zeros only from `digits`.
    text = format_number(block, metric, figure.value)
    text = text if block.digits and float(text) == figure.value else f"{figure.value:g}"
    apart = "" if gap is None else f", gap {format_number(block, metric, gap, '+')}"
    return f"[published {text}{apart}]"


def _setting_notes(table: Table) -> Iterator[str]:
    axes, labels, layout = table.sweep.axes, table.sweep.labels, table.layout
    yield from search_notes(table.sweep)
    fixed = [
        joined("=", [labels.name(axis), value])
        for axis in axes.names
        if axis not in [*layout.row_axes, *layout.column_axes]
        and (value := labels.values([axis], axes.places([axis])[0])[0])
    ]
    if fixed:
        yield joined("", ["At ", joined(", ", fixed), "."])
    # A method implies its protocol, so nothing else shows that two rows are unlike.
    methods: dict[str, dict[str, None]] = {}
    for cell in table.sweep.plan.cells:
        method = labels.value("method.name", cell.settings["method.name"])
        methods.setdefault(cell.protocol.name, {})[method] = None
    if len(methods) > 1 and "protocol" not in axes.names:
        parts = [f"{protocol} ({', '.join(names)})" for protocol, names in methods.items()]
        yield f"The cells have different test sets: {' and '.join(parts)}."


def _error_notes(table: Table) -> Iterator[str]:
    block, summaries = table.sweep.plan.table, table.summaries.values()
    if block.error == "std" and any(summary.deviation is not None for summary in summaries):
        yield "Mean ± sample standard deviation over seeds."
    if block.error != "interval":
        return
    units = sorted({summary.over for summary in summaries if summary.over})
    if units:
        yield f"Mean ± 95% {'Student ' * (units == ['seeds'])}interval over {' or '.join(units)}."
    if "videos" in units and block.over != "videos":
        yield "With one seed, it leaves out the variation between seeds."
    yield from explain_missing_intervals(summary.no_interval for summary in summaries)
    if any(summary.estimate and summary.estimate.margin == 0 for summary in summaries):
        yield "An interval of no width means that all seeds gave the same result."


def _reference_notes(table: Table) -> Iterator[str]:
    if table.gains:
        common, _ = table.sweep.axes.split([base for _, base in table.pairs])
        name = table.sweep.labels.describe(
            common, table.sweep.axes.place(table.pairs[0][1], common)
        )
        baseline = name or "its baseline"
        yield joined(
            "", ["In parentheses: the gain over ", baseline, ", at the seeds that both have."]
        )
    if table.published:
        sources = dict.fromkeys(figure.source for figure in table.published.values())
        yield f"Published figures were not measured here. From: {'; '.join(sources)}."
    for metric in table.metrics:
        if gaps := [gap for (_, name), gap in table.gaps.items() if name == metric.name]:
            mean, largest = (
                format_number(table.sweep.plan.table, metric, gap, "+")
                for gap in (fmean(gaps), max(gaps, key=abs))
            )
            total = sum(name == metric.name for _, name in table.published or {})
            yield (
                f"{table.sweep.labels.metric(metric)}, measured minus published: mean gap {mean}, "
                f"largest {largest} ({len(gaps)} of {total} measured)."
            )
