"""From a kind of plot to the bytes of an image."""

import io
from pathlib import PurePosixPath

import matplotlib
from matplotlib.figure import Figure

from vcl.errors import InputError, check_choice
from vcl.report.plots.continual import draw_matrices, draw_tasks
from vcl.report.plots.curves import draw_curves
from vcl.report.plots.heatmap import draw_heatmap
from vcl.report.plots.lines import draw_lines
from vcl.report.plots.size import Size, resize
from vcl.report.plots.style import SETTINGS, NothingToDraw
from vcl.report.plots.trials import draw_trials
from vcl.report.plots.tsne import draw_tsne
from vcl.report.results.runs import SweepResults
from vcl.report.results.search import winner_alone
from vcl.report.tables.table import choose_metrics

_OPTIONS = {
    "line": ("--metric", "--x"),
    "heatmap": ("--metric", "--x", "--y"),
    "tasks": (),
    "matrix": (),
    "curves": ("--metric",),
    "tsne": (),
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


def render(
    sweep: SweepResults, kind: str, format: str, size: Size | None = None, **options: str | None
) -> tuple[bytes, str]:
    """The image, and what its caption should say."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(SETTINGS):
        figure = draw(sweep, kind, **options)
        if size:
            resize(figure, size)
        figure.savefig(buffer, format=format, metadata=_METADATA[format])
    return buffer.getvalue(), str(figure.get_label())


@matplotlib.rc_context(SETTINGS)
def draw(
    sweep: SweepResults,
    kind: str,
    metric: str | None = None,
    x: str | None = None,
    y: str | None = None,
) -> Figure:
    check_choice(kind, _OPTIONS, "There is no plot of kind", "The kinds")
    for flag, value in {"--metric": metric, "--x": x, "--y": y}.items():
        if value is not None and flag not in _OPTIONS[kind]:
            kinds = [name for name, flags in _OPTIONS.items() if flag in flags]
            raise InputError(f"{flag} does not apply to --kind {kind}, only to {', '.join(kinds)}.")
    sweep.axes.check(filter(None, [x, y]))

    if kind == "curves":
        return draw_curves(sweep, metric or "loss")
    chosen = choose_metrics(sweep, [metric] if metric else None)[0]
    if kind == "line":
        return (draw_trials if sweep.plan.search else draw_lines)(sweep, chosen, x)
    if kind == "heatmap":
        if sweep.plan.search:
            raise NothingToDraw("A search's trials lie on no grid. Draw them with --kind line.")
        return draw_heatmap(sweep, chosen, x, y)
    by_cell = {"tasks": draw_tasks, "matrix": draw_matrices, "tsne": draw_tsne}
    return by_cell[kind](winner_alone(sweep))
