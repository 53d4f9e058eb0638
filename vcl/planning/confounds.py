"""Settings that differ between compared cells, though no axis of the table shows it."""

import json
from collections import defaultdict
from functools import cache

from vcl.config.section import NotInId, marked_keys
from vcl.planning.plan import Cell, Plan

_CELLS_NAMED = 2


def find_confounds(plan: Plan) -> list[str]:
    """A sentence for each. They come from rules, and from the defaults of methods."""
    # By test set and key, then by value.
    holders: dict[tuple[str, str], dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    no_effect = cache(lambda protocol: marked_keys(protocol.sections, NotInId))
    for cell in plan.cells:
        test_set, keys = cell.test_set, cell.settings.keys() - no_effect(cell.protocol)
        for key in keys - set(cell.axis_keys) if cell.axis_keys is not None else ():
            holders[test_set, key][repr(cell.settings[key])].append(cell)
    confounds: dict[str, str] = {}
    for (_, key), by_value in holders.items():
        if len(by_value) > 1 and key not in confounds:
            values = [_describe(key, cells, list(by_value.values())) for cells in by_value.values()]
            confounds[key] = (
                f"Compared cells differ in {key}, which is on no axis: {'; '.join(values)}."
            )
    return [confounds[key] for key in sorted(confounds)]


def _describe(key: str, cells: list[Cell], groups: list[list[Cell]]) -> str:
    """Such as `0.003 for method.name=p2a`, by an axis that tells the groups apart if one does."""
    axes = list(cells[0].axes)
    for axis in axes:
        values = [{repr(cell.axes[axis]) for cell in group} for group in groups]
        if sum(map(len, values)) == len(set().union(*values)):
            axes = [axis]
            break
    places = [
        ", ".join(f"{axis}={cell.axes[axis]}" for axis in axes if cell.axes[axis] is not None)
        or cell.settings["method.name"]
        for cell in cells
    ]
    named = list(dict.fromkeys(places))
    more = f" and {len(named) - _CELLS_NAMED} more" if len(named) > _CELLS_NAMED else ""
    value = json.dumps(cells[0].settings[key], ensure_ascii=False)
    return f"{value} for {' and '.join(named[:_CELLS_NAMED])}{more}"
