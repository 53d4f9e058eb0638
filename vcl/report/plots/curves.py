"""Training curves, overlaid across runs, those still running included."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vcl.errors import check_choice
from vcl.report.plots.style import NothingToDraw, Styles, add_legend, add_note, panels, wrap
from vcl.report.results.curves import read_curves
from vcl.report.results.runs import SweepResults
from vcl.report.results.search import winner_of

_MAX_POINTS = 400
_LABELS = {"loss": "Training loss", "lr": "Learning rate"}


def draw_curves(sweep: SweepResults, name: str) -> Figure:
    cells_of: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for run in sweep.plan.runs:
        if run.train_ids:
            cells_of[tuple(run.train_ids)].append(run.cell)

    styles, names, winner = Styles(), set(), winner_of(sweep)
    groups: dict[str, list[tuple[str, pl.DataFrame]]] = defaultdict(list)
    for chain, cells in cells_of.items():
        curves = read_curves(sweep, chain)
        if curves is None:
            continue
        names |= set(curves["name"].unique())
        if len(curve := curves.filter(pl.col("name") == name)):
            label = _label(sweep, cells, winner)
            styles(label)
            groups[sweep.plan.cells[cells[0]].protocol.name].append((label, curve))
    if not names:
        raise NothingToDraw(f"No training of {sweep.plan.name} has written a curve yet.")
    check_choice(name, sorted(names), "No training logged", "The curves")

    figure, plots = panels(len(groups))
    for panel, (protocol, lines) in zip(plots, groups.items(), strict=True):
        for label, curve in lines:
            _draw(panel, curve, styles, label)
        panel.set(xlabel="Update", ylabel=_LABELS.get(name, wrap(name)))
        panel.set_title(protocol if len(groups) > 1 else "")
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        panel.grid(axis="y")
        add_legend(panel, {label: styles.handle(label) for label, _ in lines})
    add_note(
        figure, f"A line for each seed and stage, averaged down to {_MAX_POINTS} points a run."
    )
    return figure


def _label(sweep: SweepResults, cells: Sequence[int], winner: int | None) -> str:
    if sweep.plan.search:
        return "Winner" if winner in cells else "Trials"
    # Cells that share a training differ only in axes that do not concern it.
    common, _ = sweep.axes.split(cells)
    return sweep.labels.describe(common, sweep.axes.place(cells[0], common))


def _draw(panel: Axes, curve: pl.DataFrame, styles: Styles, label: str) -> None:
    window = pl.int_range(pl.len()) * _MAX_POINTS // pl.len()
    points = (
        curve.sort("update")
        .group_by("step", "task", "stage", window.alias("window"), maintain_order=True)
        .agg(pl.col("update", "value").mean())
    )
    for stage in points.partition_by("step", "task", "stage"):
        x, y = stage["update"].to_numpy(), stage["value"].to_numpy()
        panel.plot(x, y, **styles(label), linewidth=1, alpha=0.8, markersize=4, markevery=0.25)
