"""`KEY=VALUE` arguments: overrides of a sweep, and the conditions of `--where`."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vcl.errors import InputError
from vcl.planning.sweep import Axis, Entry, Sweep
from vcl.planning.sweep_file import list_axis
from vcl.planning.yaml_reader import Origin, parse_scalar, read_yaml

COMMAND_LINE = Origin("command line")
_ASSIGNMENT = re.compile(r"([^=/\\]+)=(.*)", re.DOTALL)


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The sweeps and the overrides among a command's arguments."""
    overrides = [it for it in arguments if _ASSIGNMENT.fullmatch(it) and not os.path.isfile(it)]
    sweeps = [argument for argument in arguments if argument not in overrides]
    if not sweeps:
        raise InputError("Name a sweep: a file, a URL, or one that `vcl sweeps` lists.")
    return sweeps, overrides


def parse_assignment(text: str) -> tuple[str, list[Any]]:
    """The key, and its values: commas part them, except within brackets or quotes."""
    match = _ASSIGNMENT.fullmatch(text)
    if not match:
        raise InputError(f"{text!r} should have the form KEY=VALUE.")
    key, values = match[1].strip(), match[2].strip()
    if not values:
        raise InputError(f"{text!r} has no value. Write {key}=null to remove one.")
    if values[0] not in "[{\"'" and not re.search(r",\s*[\[\"']", values):
        # Bare text may hold what YAML would misread, as in a path with ` #` or `?`.
        return key, [parse_scalar(value.strip()) for value in values.split(",") if value.strip()]
    return key, read_yaml(f"[{values}]", f"command line ({text})", numbered=False)


def named_among(value: Any, labels: Sequence[Any]) -> list[Any]:
    """The labels that a typed value stands for. A bundle named `1` or `no` is text."""
    return [
        label
        for label in labels
        if label == value or (isinstance(label, str) and parse_scalar(label) == value is not None)
    ]


def apply_overrides(sweep: Sweep, overrides: Sequence[str]) -> Sweep:
    for key, values in map(parse_assignment, overrides):
        if key == "seeds":
            seeds = values[0] if len(values) == 1 else values
            sweep = replace(sweep, seeds=Entry(key, seeds, COMMAND_LINE))
        elif key.startswith("table."):
            part = key.removeprefix("table.")
            if part not in ("rows", "columns", "metric"):
                raise COMMAND_LINE.error(f"table takes rows, columns and metric, not {part}.")
            names = values[0] if len(values) == 1 else values
            sweep = replace(sweep, table=sweep.table | {part: Entry(part, names, COMMAND_LINE)})
        elif key == "search" and values == [None]:
            sweep = replace(sweep, search={})
        elif key.startswith("search."):
            part = key.removeprefix("search.")
            entry = Entry(part, values[0] if len(values) == 1 else values, COMMAND_LINE)
            sweep = replace(sweep, search=sweep.search | {part: entry})
        elif key in sweep.axes and sweep.axes[key].bundled:
            sweep = replace(sweep, axes=sweep.axes | {key: _chosen(sweep.axes[key], values)})
        else:
            sweep = _with_setting(sweep.overridden({key}), key, values)
    return sweep


def _with_setting(sweep: Sweep, key: str, values: list[Any]) -> Sweep:
    if values == [None]:
        return sweep.extended_by(
            Sweep(sweep.name, removed=frozenset({("base", key), ("grid", key)}))
        )
    # An axis that is left with one value stays, since the table's layout may name it.
    if len(values) != 1 or key in sweep.axes:
        return replace(sweep, axes=sweep.axes | {key: list_axis(Entry(key, values, COMMAND_LINE))})
    return replace(sweep, base=sweep.base | {key: Entry(key, values[0], COMMAND_LINE)})


def _chosen(axis: Axis, values: list[Any]) -> Axis:
    bundles = dict(axis.points)
    points = {}
    for value in values:
        labels = named_among(value, list(bundles))
        if not labels:
            raise COMMAND_LINE.error(f"{axis.name} has no {value}. It has {', '.join(bundles)}.")
        points[labels[0]] = bundles[labels[0]]
    return replace(axis, points=list(points.items()))
