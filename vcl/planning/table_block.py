"""Checks a sweep's `table` block against its cells, before anything has been run for it."""

from collections.abc import Sequence

from vcl.errors import did_you_mean
from vcl.planning.plan import Cell, TableLayout
from vcl.planning.sweep import KeyValue, Sweep
from vcl.protocols.registry import METRICS, PROTOCOLS


def read_layout(sweep: Sweep, axes: list[str], cells: Sequence[Cell]) -> TableLayout:
    """What an extended file or an override has done away with is left out."""
    layout = {
        part: _metrics(entry, cells) if part == "metric" else _axes(entry, sweep, axes)
        for part, entry in sweep.table.items()
    }
    return TableLayout(**layout)


def _axes(entry: KeyValue, sweep: Sweep, axes: list[str]) -> list[str]:
    names = [str(name) for name in entry.values]
    for name in names:
        if not (entry.inherited or sweep.has_or_had_axis(name)):
            hint = did_you_mean(name, axes) or f" There are: {', '.join(axes) or 'none'}."
            raise entry.origin.error(f"table.{entry.key} names {name}, which is no axis.{hint}")
    return [name for name in names if name in axes]


def _metrics(entry: KeyValue, cells: Sequence[Cell]) -> list[str]:
    measured = {metric.name for cell in cells for metric in cell.metrics}
    names = [str(name) for name in entry.values]
    for name in names:
        if name not in METRICS:
            hint = did_you_mean(name, METRICS) or f" There are: {', '.join(METRICS)}."
            raise entry.origin.error(f"table.metric names {name}, which is no metric.{hint}")
        if name not in measured and not entry.inherited:
            owners = [key for key, it in PROTOCOLS.items() if METRICS[name] in it.metrics]
            needs = f"the protocol {owners[0]}" if owners else "eval.timing: true"
            raise entry.origin.error(f"table.metric names {name}, which needs {needs}.")
    return [name for name in names if name in measured]
