"""Axis values (numbers, text, booleans, lists or a mix) as keys, labels and columns."""

import json
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import polars as pl

from vcl.errors import check_choice
from vcl.planning.plan import Cell, Plan

Place = tuple[int, ...]
"""For each of some axes, an index into its values, or `ABSENT`."""

ABSENT = -1
"""The cell lacks the axis's key. A setting whose value is null is not absent."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def value_key(value: Any) -> Hashable:
    """Equal for `1` and `1.0`, but not for `true` or `"1"`."""
    if isinstance(value, list):
        return tuple(map(value_key, value))
    return value if is_number(value) or isinstance(value, str) else (json.dumps(value),)


def value_label(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(value_label, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def value_column(name: str, values: Sequence[Any]) -> pl.Series:
    """A typed column where the values agree on a type, and their labels where they do not."""
    present = [value for value in values if value is not None]
    lists = bool(present) and all(isinstance(value, list) for value in present)
    dtype = _common_type([item for value in present for item in value] if lists else present)
    if dtype is not None:
        return pl.Series(name, values, pl.List(dtype) if lists else dtype, strict=False)
    labels = [None if value is None else value_label(value) for value in values]
    return pl.Series(name, labels, pl.String)


def _common_type(values: Sequence[Any]) -> type[pl.DataType] | None:
    types = set(map(type, values))
    if types <= {str}:
        return pl.String
    if types == {bool}:
        return pl.Boolean
    if types == {int}:
        return pl.Int64
    return pl.Float64 if types <= {int, float} else None


def with_axes(plan: Plan, cells: Sequence[int] | pl.Series, frame: pl.DataFrame) -> pl.DataFrame:
    """Put each row's axes before it. An axis named like another column becomes `grid.NAME`."""
    columns = [
        value_column(
            f"grid.{axis}" if axis in frame.columns else axis,
            [cell.axes.get(axis) for cell in plan.cells],
        ).gather(pl.Series(cells, dtype=pl.UInt32))
        for axis in plan.axes
    ]
    return pl.DataFrame([*columns, *frame.get_columns()])


class Axes:
    """Where each cell of a plan stands."""

    def __init__(self, plan: Plan) -> None:
        self.names = list(plan.axes)
        self.values = {axis: list(values) for axis, values in plan.axes.items()}
        self._positions = {axis: self._locate(axis, plan.cells) for axis in self.names}
        self.count = len(plan.cells)
        self.varying = [
            axis for axis in self.names if len(set(self._positions[axis]) - {ABSENT}) > 1
        ]

    def place(self, cell: int, axes: Iterable[str]) -> Place:
        return tuple(self._positions[axis][cell] for axis in axes)

    def places(self, axes: Sequence[str]) -> list[Place]:
        """The distinct places of the cells, in the sweep file's order."""
        return sorted({self.place(cell, axes) for cell in range(self.count)}, key=place_order)

    def is_partial(self, axis: str) -> bool:
        return ABSENT in self._positions[axis]

    def labels(self, axes: Sequence[str], place: Place) -> list[str]:
        return [
            "" if position == ABSENT else value_label(self.values[axis][position])
            for axis, position in zip(axes, place, strict=True)
        ]

    def describe(self, axes: Sequence[str], place: Place) -> str:
        """Such as `P2A, eval.ways=5`: a bundle's name speaks for itself."""
        return ", ".join(
            label if is_name(axis, self.values[axis][position]) else f"{axis}={label}"
            for axis, position, label in zip(axes, place, self.labels(axes, place), strict=True)
            if position != ABSENT
        )

    def describe_cell(self, cell: int) -> str:
        return self.describe(self.varying, self.place(cell, self.varying))

    def split(self, cells: Sequence[int]) -> tuple[list[str], list[str]]:
        """The varying axes on which these cells agree, and those on which they do not."""
        common = [a for a in self.varying if len({self._positions[a][c] for c in cells}) == 1]
        return common, [axis for axis in self.varying if axis not in common]

    def check(self, axes: Iterable[str]) -> None:
        for axis in axes:
            check_choice(axis, self.names, "This sweep has no axis", "Its axes")

    def _locate(self, axis: str, cells: Sequence[Cell]) -> list[int]:
        values = self.values[axis]
        known = {value_key(value): position for position, value in enumerate(values)}

        def position(cell: Cell) -> int:
            value = cell.axes.get(axis)
            if value is None and axis not in cell.settings:
                return ABSENT
            if (key := value_key(value)) not in known:
                known[key] = len(values)
                values.append(value)
            return known[key]

        return [position(cell) for cell in cells]


def place_order(place: Place) -> list[tuple[bool, int]]:
    return [(position == ABSENT, position) for position in place]


def is_name(axis: str, value: Any) -> bool:
    return isinstance(value, str) and ("." not in axis or axis.endswith(".name"))
