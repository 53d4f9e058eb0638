"""A sweep's predictions as one frame, and what they say of each class and video."""

import polars as pl

from vcl.errors import InputError, notify
from vcl.report.results.axes import with_axes
from vcl.report.results.evaluations import Evaluations
from vcl.report.results.runs import SweepResults

MAX_ROWS = 50_000_000
REDO_HINT = "`vcl run --redo evaluate` scores them again, with no training."
_PERCENT_RIGHT = 100 * (pl.col("class") == pl.col("predicted")).mean()


def cell_predictions(evaluations: Evaluations, cell: int) -> pl.DataFrame | None:
    """Of all the cell's finished seeds."""
    frames = [
        each.frame.select(pl.lit(result.run.seed, pl.Int64).alias("seed"), pl.all())
        for result in evaluations.sweep.counted(cell)
        for each in evaluations.predictions(result)
    ]
    return pl.concat(frames) if frames else None


def predictions_frame(sweep: SweepResults) -> pl.DataFrame:
    """The axes, `seed`, `dataset`, `episode`, `path`, `class`, `predicted`, `score` and so on."""
    evaluations, frames, rows, lacking = Evaluations(sweep), {}, 0, 0
    for cell in range(len(sweep.plan.cells)):
        frame = cell_predictions(evaluations, cell)
        lacking += len(sweep.counted(cell)) - (0 if frame is None else frame["seed"].n_unique())
        if frame is not None:
            frames[cell], rows = frame, rows + len(frame)
        if rows > MAX_ROWS:
            raise InputError(
                f"{sweep.plan.name} has over {MAX_ROWS:,} predictions. Select cells with --where."
            )
    advice = f"{lacking} finished runs of {sweep.plan.name} kept no scores. {REDO_HINT}"
    if not frames:
        raise InputError(advice if lacking else f"{sweep.plan.name} has no finished run yet.")
    if lacking:
        notify(advice)
    cells = pl.concat([pl.repeat(cell, len(it), eager=True) for cell, it in frames.items()])
    return with_axes(sweep.plan, cells, pl.concat(frames.values()))


def class_accuracies(predictions: pl.DataFrame) -> pl.DataFrame:
    """`dataset`, `class`, `accuracy` and `mistaken_for`, the worst first."""
    return _worst_first(predictions, "dataset", "class")


def video_accuracies(predictions: pl.DataFrame) -> pl.DataFrame:
    return _worst_first(predictions, "dataset", "path", "class")


def _worst_first(predictions: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Of equal accuracies, the one whose class got the lowest scores is the worse."""
    mistakes = pl.col("predicted").filter(pl.col("predicted") != pl.col("class"))
    grouped = predictions.group_by(keys).agg(
        pl.col("class_score").mean(), accuracy=_PERCENT_RIGHT, mistaken_for=mistakes.mode().min()
    )
    return grouped.sort("accuracy", "class_score", *keys).drop("class_score")
