"""Fits a figure to a size on the page, so that its text need not be scaled."""

import re
import warnings

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from vcl.errors import InputError
from vcl.report.plots.style import SETTINGS

Size = tuple[float, float]
"""Width and height, in inches."""

MIN_INCHES, MAX_INCHES = 1, 40
_FONT_SIZE = 8


def parse_size(text: str) -> Size:
    match = re.fullmatch(r"(\d*\.?\d+) *[x×,] *(\d*\.?\d+)", text.strip().lower())
    if not match:
        raise InputError(f"--size is {text}, but should be WIDTHxHEIGHT in inches, as in 3.3x2.4.")
    return float(match[1]), float(match[2])


@matplotlib.rc_context(SETTINGS)
def resize(figure: Figure, size: Size) -> None:
    typed = f"{size[0]:g}x{size[1]:g}"
    if not all(MIN_INCHES <= side <= MAX_INCHES for side in size):
        raise InputError(
            f"The size is {typed}, but each side should be {MIN_INCHES} to {MAX_INCHES} inches."
        )
    figure.set_size_inches(size)
    for text in figure.findobj(Text):
        text.set_fontsize(_FONT_SIZE)
    for panel in figure.axes:
        panel.tick_params(labelsize=_FONT_SIZE)
    _share_legend(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            figure.draw_without_rendering()
        except UserWarning as error:
            raise InputError(
                f"At {typed} inches the labels leave no room for the plot. "
                "Give a larger size, or select cells with --where."
            ) from error


def _share_legend(figure: Figure) -> None:
    """Width is what a page lacks, so legends that agree become one, above the panels."""
    legends = [legend for panel in figure.axes if (legend := panel.get_legend())]
    names = {tuple(text.get_text() for text in legend.get_texts()) for legend in legends}
    if len(names) != 1:
        return
    labels, handles = names.pop(), [it for it in legends[0].legend_handles if it]
    for legend in legends:
        legend.remove()
    for rows in range(1, len(labels) + 1):
        shared = figure.legend(
            handles,
            labels,
            loc="outside upper center",
            ncols=-(-len(labels) // rows),
            fontsize=_FONT_SIZE,
            columnspacing=1,
        )
        if shared.get_window_extent().width <= figure.bbox.width or rows == len(labels):
            return
        shared.remove()
