"""A search: each trial's validation score against each setting that was searched."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vcl.protocols.metric import Metric
from vcl.report.plots import style
from vcl.report.results.axes import ABSENT, value_label
from vcl.report.results.runs import SweepResults
from vcl.report.results.search import describe_search, winner_of
from vcl.report.results.summary import Summary, summarise


def draw_trials(sweep: SweepResults, metric: Metric, x: str | None) -> Figure:
    """The winner is left out: its score is on other data."""
    assert sweep.plan.search
    winner = winner_of(sweep)
    trials = {cell: it for (cell, _), it in summarise(sweep, [metric]).items() if cell != winner}
    if all(each.mean is None for each in trials.values()):
        raise style.NothingToDraw(
            f"No trial of {sweep.plan.name} has a result for {metric.name}. "
            "`vcl status` shows the progress."
        )
    drawn = [x] if x else ["trial", *sweep.plan.search.space]
    figure, plots = style.panels(len(drawn), (4.2, 3.4))
    for panel, axis in zip(plots, drawn, strict=True):
        handles = _draw_panel(panel, _positions(panel, sweep, axis), trials, metric)
        panel.set(
            xlabel=sweep.labels.name(axis), ylabel=f"{sweep.labels.metric(metric)}, validation"
        )
        panel.grid(axis="y")
    style.add_legend(max(plots, key=lambda panel: panel.get_position().x0), handles)
    units = " or ".join(sorted({each.over for each in trials.values() if each.over}))
    bars = f" Bars are 95% intervals over {units}." if units else ""
    style.add_note(figure, f"{describe_search(sweep)}.{bars}")
    return figure


def _positions(panel: Axes, sweep: SweepResults, axis: str) -> dict[int, float]:
    """Sets the scale that the setting was drawn on, and gives each trial's place on it."""
    assert sweep.plan.search
    axes, distribution = sweep.axes, sweep.plan.search.space.get(axis)
    trials = sorted(set(range(axes.count)) - {winner_of(sweep)})
    places = {cell: at for cell in trials if (at := axes.place(cell, [axis])[0]) != ABSENT}
    values = axes.values[axis]
    if axis != "trial" and (distribution is None or distribution.spread == "choice"):
        choices = distribution.values if distribution else values
        labels = [value_label(value) for value in choices]
        style.label_x(panel, range(len(labels)), [sweep.labels.value(axis, it) for it in choices])
        panel.set_xlim(-0.5, len(labels) - 0.5)
        # Trials with one choice would hide each other.
        shifts = dict(zip(places, np.linspace(-0.2, 0.2, len(places)), strict=True))
        order = {label: at for at, label in enumerate(labels)}
        return {
            c: order.get(value_label(values[at]), np.nan) + shifts[c] for c, at in places.items()
        }
    if distribution and distribution.spread == "loguniform":
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
    elif not distribution or distribution.spread == "integer":
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return {cell: values[at] for cell, at in places.items()}


def _draw_panel(
    panel: Axes, xs: Mapping[int, float], trials: Mapping[int, Summary], metric: Metric
) -> dict[str, Artist]:
    scored = {cell: each.mean for cell, each in trials.items() if each.mean is not None}
    best = max(scored, key=lambda cell: scored[cell] * metric.direction)
    rows = [(xs.get(cell), mean, *trials[cell].interval) for cell, mean in scored.items()]
    x, mean, low, high = np.array(rows, dtype=float).T
    blue, orange = style.COLOURS[:2]
    panel.vlines(x, low, high, color=blue, alpha=0.4, linewidth=1)
    handles: dict[str, Artist] = {
        "Trial": panel.plot(x, mean, "o", color=blue, markersize=5)[0],
        "Best": panel.plot(xs.get(best, np.nan), scored[best], "*", color=orange, markersize=14)[0],
    }
    if unscored := [xs[cell] for cell in trials if cell not in scored and cell in xs]:
        panel.margins(y=0.12)
        floor = [0.03] * len(unscored)
        marks = panel.plot(unscored, floor, "x", color="0.4", transform=panel.get_xaxis_transform())
        handles["Stopped, failed or unfinished"] = marks[0]
    return handles
