"""From a kind of plot to the bytes of an image."""

import io
from collections.abc import Sequence
from pathlib import PurePosixPath

import matplotlib
from matplotlib.figure import Figure

from vcl.errors import InputError, check_choice
from vcl.planning.table_block import with_interval_over
from vcl.protocols.metric import Metric
from vcl.report.plots.classes import draw_class_gains, draw_confusion
from vcl.report.plots.continual import draw_matrices, draw_tasks
from vcl.report.plots.curves import draw_curves
from vcl.report.plots.heatmap import draw_heatmap
from vcl.report.plots.lines import draw_lines
from vcl.report.plots.style import SETTINGS, NothingToDraw
from vcl.report.plots.trials import draw_trials
from vcl.report.plots.tsne import draw_tsne
from vcl.report.results.runs import SweepResults
from vcl.report.results.search import winner_alone
from vcl.report.tables.table import MetricChoice, choose_metrics

_OPTIONS = {
    "line": ("--metric", "--x", "--over"),
    "heatmap": ("--metric", "--x", "--y", "--over"),
    "tasks": ("--over",),
    "matrix": (),
    "curves": ("--metric",),
    "tsne": (),
    "confusion": (),
    "classes": ("--baseline",),
}
# Without dates, the same results give the same file.
_METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}


def image_format(out: str) -> str:
    suffix = PurePosixPath(out).suffix.lower().removeprefix(".")
    if suffix not in _METADATA:
        raise InputError(f"Cannot tell the format of {out}. End its name with .png, .pdf or .svg.")
    return suffix


@matplotlib.rc_context(SETTINGS)
def to_image(figure: Figure, format: str) -> bytes:
    buffer, layout, dpi = io.BytesIO(), figure.get_layout_engine(), figure.dpi
    # Left to itself, matplotlib goes through every label once more just to lay the figure out.
    if layout and format == "png":
        figure.set_dpi(SETTINGS["savefig.dpi"])
        layout.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(buffer, format=format, metadata=_METADATA[format])
    figure.set(layout_engine=layout, dpi=dpi)
    return buffer.getvalue()


@matplotlib.rc_context(SETTINGS)
def draw(
    sweep: SweepResults,
    kind: str,
    metric: MetricChoice | None = None,
    x: str | None = None,
    y: str | None = None,
    over: str | None = None,
    baseline: Sequence[str] = (),
) -> Figure:
    check_choice(kind, _OPTIONS, "There is no plot of kind", "The kinds")
    given = {"--metric": metric, "--x": x, "--y": y, "--over": over, "--baseline": baseline or None}
    for flag, value in given.items():
        if value is not None and flag not in _OPTIONS[kind]:
            kinds = [name for name, flags in _OPTIONS.items() if flag in flags]
            raise InputError(f"{flag} does not apply to --kind {kind}, only to {', '.join(kinds)}.")
    sweep.axes.check(filter(None, [x, y]))

    if over:
        sweep = SweepResults(with_interval_over(sweep.plan, over), sweep.store, sweep.ledger)
    if kind == "curves":
        return draw_curves(sweep, str(metric or "loss"))
    if kind == "classes":
        return draw_class_gains(sweep, baseline or sweep.plan.table.baseline)
    chosen = shown_metric(sweep, kind, metric)
    if kind == "line":
        return (draw_trials if sweep.plan.search else draw_lines)(sweep, chosen, x)
    if kind == "heatmap":
        if sweep.plan.search:
            raise NothingToDraw("A search's trials lie on no grid. Draw them with --kind line.")
        return draw_heatmap(sweep, chosen, x, y)
    by_cell = {"tasks": draw_tasks, "matrix": draw_matrices}
    by_cell |= {"tsne": draw_tsne, "confusion": draw_confusion}
    return by_cell[kind](winner_alone(sweep))


def shown_metric(sweep: SweepResults, kind: str, metric: MetricChoice | None) -> Metric:
    """For curves, `metric` is a logged value and not a metric."""
    return choose_metrics(sweep, [metric] if metric and kind != "curves" else None)[0]
