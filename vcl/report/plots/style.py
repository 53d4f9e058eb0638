"""What all figures share: colours, panels, legends and annotated grids."""

import io
import logging
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from vcl.errors import InputError
from vcl.report.results.labels import one_line

# The default font has no Chinese, Japanese or Korean. Linux, macOS and Windows have these.
_FALLBACK_FONTS = {"Noto Sans CJK JP", "Droid Sans Fallback", "Arial Unicode MS", "Microsoft YaHei"}
# Some have no bold, which would be logged whether or not a figure needs them.
logging.getLogger("matplotlib.font_manager").addFilter(
    lambda record: "font weight" not in str(record.msg)
)
SETTINGS: dict[Any, Any] = {
    "font.family": [
        *matplotlib.rcParams["font.family"],
        *sorted(_FALLBACK_FONTS.intersection(get_font_names())),
    ],
    "text.parse_math": False,  # A `$` in a name is a dollar sign.
    "text.usetex": False,
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.hashsalt": "vcl",
    "savefig.dpi": 150,
    "figure.autolayout": False,
}
# Okabe and Ito's palette for colour-blind readers, without its yellow, which fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v")
DASHES = ("-", "--", ":", "-.")
MAX_SERIES = len(COLOURS) * len(DASHES)
MAX_PANELS = 16
_MAX_LABELS = 12
_MAX_BANDS = 3
_ROW_INCHES = 16
"""A wider row of panels would shrink too far on a screen."""


class NothingToDraw(InputError):
    """The sweep has no such data. A report leaves the figure out without comment."""


class StyledFigure(Figure):
    """Keeps `SETTINGS` in a user's hands, and shows in a notebook that has not loaded pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(SETTINGS):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()


class Styles:
    """Gives each series the same look in every panel. Markers repeat what the colours say."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        """If `labels` are too many, that is known before anything is read or drawn."""
        self._numbers: dict[str, int] = {}
        for label in labels:
            self(label)

    def __call__(self, label: str) -> dict[str, Any]:
        number = self._numbers.setdefault(label, len(self._numbers))
        if number >= MAX_SERIES:
            raise InputError(
                f"More than {MAX_SERIES} series would be unreadable. Select cells with --where."
            )
        return {
            "color": COLOURS[number % len(COLOURS)],
            "marker": MARKERS[number % len(MARKERS)],
            "linestyle": DASHES[number // len(COLOURS)],
        }

    def handle(self, label: str, **changes: Any) -> Line2D:
        return Line2D([], [], **self(label) | changes)


def check_panels(count: int) -> None:
    if count > MAX_PANELS:
        raise InputError(
            f"This plot needs {count} panels, and {MAX_PANELS} fit. Select cells with --where."
        )


def panels(count: int, size: tuple[float, float] = (5.2, 3.8)) -> tuple[Figure, list[Axes]]:
    check_panels(count)
    columns = min(2 if count == 4 else 3, count, max(1, int(_ROW_INCHES / size[0])))
    rows = math.ceil(count / columns)
    figure = StyledFigure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def add_legend(panel: Axes, handles: dict[str, Artist]) -> None:
    """Beside the panel, where it hides no data. The figure grows to hold it."""
    if not any(handles):
        return
    labels = [wrap(label, 32) for label in handles]
    legend = panel.legend(list(handles.values()), labels, loc="upper left", bbox_to_anchor=(1, 1))
    figure, grid = panel.figure, panel.get_gridspec()
    assert isinstance(figure, Figure)
    assert grid is not None
    extent = legend.get_window_extent()
    width, height = extent.width / figure.dpi, extent.height / figure.dpi
    figure.set_size_inches(
        figure.get_figwidth() + width / grid.nrows,
        max(figure.get_figheight(), (height + 1) * grid.nrows),
    )


def draw_series(
    panel: Axes, xs: np.ndarray, figures: np.ndarray, look: dict[str, Any], number: int, count: int
) -> Line2D:
    """Means, lows and highs, as one of `count` lines. Many bands would blur, so they get bars."""
    mean, low, high = figures
    if count <= _MAX_BANDS:
        panel.fill_between(xs, low, high, color=look["color"], alpha=0.15, linewidth=0)
    elif len(xs) > 1:
        xs = xs + 0.25 * np.diff(xs).min() * ((number + 0.5) / count - 0.5)
    # Drawn with bands too, since a point whose neighbours are unfinished has none.
    panel.vlines(xs, low, high, color=look["color"], alpha=0.5, linewidth=1)
    return panel.plot(xs, mean, **look)[0]


def add_note(figure: Figure, note: str) -> None:
    """What a caption should say. It is not drawn, and `figure.get_label()` gives it back."""
    figure.set_label(note)


def label_x(panel: Axes, positions: Sequence[float], labels: Sequence[str]) -> None:
    slanted = max(map(len, labels)) * len(labels) > 44
    tilt: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    panel.set_xticks(positions, [wrap(label, 24) for label in labels], **(tilt if slanted else {}))


def draw_grid(
    panel: Axes,
    values: np.ndarray,
    texts: Sequence[Sequence[str]],
    rows: Sequence[str],
    columns: Sequence[str],
    scale: Normalize,
) -> AxesImage:
    """A heat map, with the figures written in wherever they fit."""
    image = panel.imshow(values, cmap="cividis", norm=scale, aspect="auto")
    steps = [math.ceil(len(labels) / _MAX_LABELS) for labels in (rows, columns)]
    panel.set_yticks(range(len(rows))[:: steps[0]], [wrap(r, 24) for r in rows[:: steps[0]]])
    label_x(panel, range(len(columns))[:: steps[1]], columns[:: steps[1]])
    panel.spines[:].set_visible(False)
    if max(values.shape) <= _MAX_LABELS:
        # They lie inside the panel, so the layout need not measure them.
        inside: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
        size, is_dark = 9 if len(columns) <= 6 else 8, np.asarray(scale(values)) < 0.55
        for (row, column), dark in np.ndenumerate(is_dark):
            if text := texts[row][column]:
                panel.text(
                    column, row, text, color="white" if dark else "black", size=size, **inside
                )
    return image


def wrap(text: str, width: int = 48) -> str:
    return textwrap.fill(one_line(text), width)
