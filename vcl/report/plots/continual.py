"""Accuracy after each task, and the accuracy matrix, for both continual protocols."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
import polars as pl
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vcl.planning.plan import Cell
from vcl.report.plots import style
from vcl.report.results.runs import RunResult, SweepResults, protocol_of
from vcl.report.results.statistics import estimate_mean
from vcl.report.tables.table import conditions
from vcl.report.transfer import datasets_of, transfer_matrix


def draw_tasks(sweep: SweepResults) -> Figure:
    """Each point is the mean of a row of the matrix, so the last is the table's accuracy."""
    axes, matrices = sweep.axes, _read_matrices(sweep)
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for cell in matrices:
        groups[conditions(sweep.plan.cells[cell])].append(cell)
    figure, plots = style.panels(len(groups))
    styles = style.Styles()
    for panel, cells in zip(plots, groups.values(), strict=True):
        common, apart = axes.split(cells)
        labels = [axes.describe(apart, axes.place(cell, apart)) for cell in cells]
        for number, (cell, label) in enumerate(zip(cells, labels, strict=True)):
            estimates = [estimate_mean(seeds) for seeds in np.nanmean(matrices[cell], axis=2).T]
            figures = np.array([(each.mean, *each.interval) for each in estimates], dtype=float).T
            tasks = np.arange(len(estimates)) + 1
            style.draw_series(panel, tasks, figures, styles(label), number, len(cells))
        first = sweep.plan.cells[cells[0]]
        if _is_incremental(first):
            panel.set(xlabel="After task", ylabel="Accuracy on the tasks so far (%)")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        else:
            panel.set(xlabel="After training on", ylabel="Accuracy on all data sets (%)")
            style.label_x(panel, list(tasks), first.settings["tasks.sequence"])
        panel.set_title(style.wrap(axes.describe(common, axes.place(cells[0], common))))
        panel.grid(axis="y")
        style.limit_to_percent(panel)
        style.add_legend(panel, {label: styles.handle(label) for label in labels})
    banded = any(len(seeds) > 1 for seeds in matrices.values())
    style.add_note(figure, "Means with 95% intervals over seeds." if banded else "One seed.")
    return figure


def draw_matrices(sweep: SweepResults) -> Figure:
    matrices = _read_matrices(sweep)
    figure, plots = style.panels(len(matrices), (4.4, 3.6))
    means = {index: seeds.mean(axis=0) for index, seeds in matrices.items()}
    scale = _tens_around(np.concatenate([mean.ravel() for mean in means.values()]))
    for panel, (index, seeds) in zip(plots, matrices.items(), strict=True):
        cell, mean = sweep.plan.cells[index], means[index]
        if _is_incremental(cell):
            rows = columns = [str(task + 1) for task in range(len(mean))]
            panel.set(xlabel="Tested on task", ylabel="After task")
        else:
            rows, columns = cell.settings["tasks.sequence"], datasets_of(cell)
            panel.set(xlabel="Tested on", ylabel="After training on")
        digits = 1 if len(columns) <= 6 else 0
        texts = [["" if np.isnan(v) else f"{v:.{digits}f}" for v in row] for row in mean]
        image = style.draw_grid(panel, mean, texts, rows, columns, scale)
        panel.set_title(style.wrap(f"{sweep.axes.describe_cell(index)} (n={len(seeds)})", 40))
    figure.colorbar(image, ax=plots, label="Accuracy (%), mean of n seeds", aspect=30)
    return figure


def _tens_around(percentages: np.ndarray) -> Normalize:
    low = min(90, 10 * np.floor(np.nanmin(percentages) / 10))
    return Normalize(low, max(low + 10, 10 * np.ceil(np.nanmax(percentages) / 10)))


def _is_incremental(cell: Cell) -> bool:
    return protocol_of(cell) == "class_incremental"


def _read_matrices(sweep: SweepResults) -> dict[int, np.ndarray]:
    """For each continual cell with results: (seed, after, tested on), and NaN where unseen."""
    matrices = {}
    for index, cell in enumerate(sweep.plan.cells):
        if protocol_of(cell) != "few_shot":
            read = (_read_matrix(sweep, cell, result) for result in sweep.counted(index))
            if seeds := [matrix for matrix in read if matrix is not None]:
                matrices[index] = np.stack(seeds)
    if not matrices:
        raise style.NothingToDraw(
            f"{sweep.plan.name} has no finished class_incremental or cross_dataset cell, "
            "which this plot needs."
        )
    return matrices


def _read_matrix(sweep: SweepResults, cell: Cell, result: RunResult) -> np.ndarray | None:
    if not _is_incremental(cell):
        accuracies = [marker.metrics["accuracy"] for marker in result.markers]
        return np.array(transfer_matrix(result.run, cell, accuracies)).T
    videos = sweep.attempt(result.markers[-1]).read_table("videos")
    if videos is None:
        return None
    scores = videos.group_by("after_task", "task").agg(pl.col("correct").mean() * 100)
    after, task = scores["after_task"].to_numpy(), scores["task"].to_numpy()
    matrix = np.full((after.max() + 1,) * 2, np.nan)
    matrix[after, task] = scores["correct"].to_numpy()
    return matrix
