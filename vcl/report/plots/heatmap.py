"""A metric over two axes."""

from itertools import groupby

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from vcl.errors import InputError
from vcl.planning.plan import TableLayout
from vcl.protocols.metric import Metric
from vcl.report.plots.style import NothingToDraw, add_note, draw_grid, panels, wrap
from vcl.report.results.axes import ABSENT, Axes, is_number
from vcl.report.results.runs import SweepResults
from vcl.report.results.summary import Summary, summarise
from vcl.report.tables.layout import arrange
from vcl.report.tables.numbers import describe_errors, explain_means, format_error, format_number
from vcl.report.tables.text import NOT_APPLICABLE


def draw_heatmap(sweep: SweepResults, metric: Metric, x: str | None, y: str | None) -> Figure:
    """Each value of the remaining axes gets a panel, so nothing is averaged."""
    axes, labels, block = sweep.axes, sweep.labels, sweep.plan.table
    x, y = _choose_axes(axes, x, y)
    summaries: dict[int | None, Summary] = {
        cell: each for (cell, _), each in summarise(sweep, [metric]).items()
    }
    means = [each.mean for each in summaries.values() if each.mean is not None]
    if not means:
        raise NothingToDraw(f"No cell of {sweep.plan.name} has a result for {metric.name} yet.")

    others = [axis for axis in axes.varying if axis not in (x, y)]
    layout = arrange(axes, [*others, y], [x])
    places = groupby(range(len(layout.rows)), key=lambda row: layout.rows[row][:-1])
    groups = {place: list(rows) for place, rows in places}
    counts = len(layout.columns), max(map(len, groups.values()))
    across, down = (min(count, 12) for count in counts)
    figure, plots = panels(len(groups), (max(4.6, 2.2 + 0.7 * across), 1.6 + 0.55 * down))
    scale = Normalize(min(means), max(means))
    for panel, (place, rows) in zip(plots, groups.items(), strict=True):
        grid = [
            [summaries.get(layout.cells.get((row, at))) for at in range(len(layout.columns))]
            for row in rows
        ]
        image = draw_grid(
            panel,
            np.array([[each and each.mean for each in row] for row in grid], dtype=float),
            [[_text(block, each, metric) for each in row] for row in grid],
            [labels.values([y], layout.rows[row][-1:])[0] or NOT_APPLICABLE for row in rows],
            [labels.values([x], column)[0] for column in layout.columns],
            scale,
        )
        panel.set(xlabel=labels.name(x), ylabel=labels.name(y))
        panel.set_title(wrap(labels.describe(others, place)))
    figure.colorbar(image, ax=plots, label=labels.metric(metric))
    notes = describe_errors(block, summaries.values()), *explain_means(sweep.plan, [metric])
    add_note(figure, " ".join(notes))
    return figure


def _choose_axes(axes: Axes, x: str | None, y: str | None) -> tuple[str, str]:
    """The first two that some cell has together, numeric ones first."""
    if x is not None and x == y:
        raise InputError(f"--x and --y are both {x}. Name two different axes.")
    free = sorted(axes.varying, key=lambda axis: not all(map(is_number, axes.values[axis])))
    for across in [x] if x else free:
        for down in [y] if y else free:
            crossings = [place for place in axes.places([across, down]) if ABSENT not in place]
            if across != down and all(len({place[at] for place in crossings}) > 1 for at in (0, 1)):
                return across, down
    raise NothingToDraw(
        "A heat map needs two axes that vary across the same cells. "
        f"The axes that vary are: {', '.join(axes.varying) or 'none'}."
    )


def _text(block: TableLayout, summary: Summary | None, metric: Metric) -> str:
    if summary is None:
        return NOT_APPLICABLE
    if summary.mean is None:
        return summary.status.replace(", ", "\n")
    below = "outdated" if summary.outdated else format_error(block, metric, summary)
    return f"{format_number(block, metric, summary.mean)}\n{below}".strip()
