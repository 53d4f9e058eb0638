"""Which axes go on rows and on columns, and which cell stands at each crossing."""

from collections.abc import Sequence
from dataclasses import dataclass

from vcl.errors import InputError
from vcl.planning.plan import TableLayout
from vcl.report.results.axes import ABSENT, Axes, Place

_MAX_DEFAULT_COLUMNS = 4


@dataclass(frozen=True)
class Layout:
    row_axes: list[str]
    column_axes: list[str]
    rows: list[Place]
    columns: list[Place]
    cells: dict[tuple[int, int], int]
    """By row and column. A cell that lacks an axis's key stands at each of that axis's values."""


def choose_axes(
    axes: Axes,
    default: TableLayout,
    rows: Sequence[str] | None,
    columns: Sequence[str] | None,
    metric_count: int,
) -> tuple[list[str], list[str]]:
    """The user's choice, then the sweep's. Every other axis that varies is shown as well."""
    asked = [*(rows or []), *(columns or [])]
    axes.check(asked)
    for axis in asked:
        if asked.count(axis) > 1:
            raise InputError(f"The axis {axis} is named twice. Put it on rows or on columns, once.")

    # An override may have replaced an axis of the sweep's own layout with a single value.
    free = [axis for axis in axes.names if axis not in asked]
    rows = list(rows or dict.fromkeys(axis for axis in default.rows if axis in free))
    free = [axis for axis in free if axis not in rows]
    columns = list(columns or dict.fromkeys(axis for axis in default.columns if axis in free))
    rest = [axis for axis in free if axis in axes.varying and axis not in columns]
    rest.sort(key=axes.is_partial)

    if not columns and len(rows) + len(rest) > 1:
        fitting = [axis for axis in rest if _makes_columns(axes, axis, metric_count)]
        columns = sorted(fitting, key=lambda axis: len(axes.values[axis]))[:1]
    return rows + [axis for axis in rest if axis not in columns], columns


def _makes_columns(axes: Axes, axis: str, metric_count: int) -> bool:
    """Whether the axis is narrow, and crosses the others with neither holes nor repeats."""
    width = len(axes.places([axis]))
    height = len(axes.places([other for other in axes.names if other != axis]))
    narrow = width * metric_count <= _MAX_DEFAULT_COLUMNS
    return narrow and not axes.is_partial(axis) and width * height == axes.count


def arrange(axes: Axes, row_axes: list[str], column_axes: list[str]) -> Layout:
    rows, rows_of = spread(axes.places(row_axes))
    columns, columns_of = spread(axes.places(column_axes))
    cells = {
        (row, column): cell
        for cell in range(axes.count)
        for row in rows_of[axes.place(cell, row_axes)]
        for column in columns_of[axes.place(cell, column_axes)]
    }
    return Layout(row_axes, column_axes, rows, columns, cells)


def spread(places: Sequence[Place]) -> tuple[list[Place], dict[Place, list[int]]]:
    """The places that get a line of their own, and for every place the lines that it stands on.

    A place with absent axes joins the places that agree with it on the rest, if there are any.
    """
    agreeing: dict[Place, list[Place]] = {place: [] for place in places}
    for gaps in {_gaps(place) for place in places}:
        for place in places:
            blanked = tuple(ABSENT if gap else at for gap, at in zip(gaps, place, strict=True))
            if blanked in agreeing and _gaps(blanked) == gaps:
                agreeing[blanked].append(place)
    own = [place for place in places if len(agreeing[place]) == 1]
    line = {place: index for index, place in enumerate(own)}
    return own, {
        place: [line[other] for other in others if other in line]
        for place, others in agreeing.items()
    }


def _gaps(place: Place) -> tuple[bool, ...]:
    return tuple(position == ABSENT for position in place)
