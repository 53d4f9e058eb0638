"""Which cell is compared with which."""

from collections.abc import Hashable, Sequence

from vcl.errors import InputError, did_you_mean
from vcl.planning.overrides import as_typed, named_among, parse_assignment
from vcl.planning.plan import Plan
from vcl.report.results.axes import ABSENT, Axes
from vcl.report.results.runs import SweepResults

Pair = tuple[int, int]
"""A cell and its baseline."""


def pairs_with(sweep: SweepResults, baseline: Sequence[str]) -> list[Pair]:
    """Each other cell, with the baseline cells of its protocol that match it on the other axes."""
    plan, axes, typed = sweep.plan, sweep.axes, " ".join(baseline)
    if not plan.cells:
        raise InputError(f"{plan.name} has no trials to compare yet. `vcl run` starts them.")
    baselines = sorted(set.intersection(*(_select(plan, each) for each in baseline)))
    others = sorted(set(range(axes.count)) - set(baselines))
    named = {parse_assignment(each)[0] for each in baseline}
    # A baseline named by a setting may also imply a bundle, which the other cells cannot share.
    shared = [
        axis
        for axis in axes.names
        if axis not in named and _positions(axes, axis, baselines) & _positions(axes, axis, others)
    ]
    if plan.search:
        # Trials differ in every searched setting at once, and the winner has another test set.
        shared = ["eval.split"]
    places = [axes.place(cell, shared) for cell in range(axes.count)]
    pairs = [
        (cell, base)
        for cell in others
        for base in baselines
        if all(a == b or ABSENT in (a, b) for a, b in zip(places[cell], places[base], strict=True))
        and plan.cells[cell].protocol.name == plan.cells[base].protocol.name
    ]
    if not pairs:
        raise InputError(
            f"--baseline {typed} leaves nothing to compare: no other cell of {plan.name} has the "
            "same protocol and the same values on the remaining axes."
            + (" Only the winner is scored on test data. Name a trial." if plan.search else "")
        )
    return pairs


def pairs_with_first(plan: Plan) -> list[Pair]:
    """Each cell, with the first that has the same test set: a choice that no result can sway."""
    if plan.search:
        return []
    first: dict[Hashable, int] = {}
    pairs = [(at, first.setdefault(cell.test_set, at)) for at, cell in enumerate(plan.cells)]
    return [(cell, base) for cell, base in pairs if cell != base]


def _positions(axes: Axes, axis: str, cells: Sequence[int]) -> set[int]:
    return {axes.place(cell, [axis])[0] for cell in cells}


def _select(plan: Plan, condition: str) -> set[int]:
    key, wanted = parse_assignment(condition)
    facts = [cell.settings | cell.axes for cell in plan.cells]
    if key not in (known := {name for each in facts for name in each}):
        raise InputError(
            f"--baseline {condition}: {plan.name} has no axis or setting {key}."
            f"{did_you_mean(key, known)} Its axes are: {', '.join(plan.axes) or 'none'}."
        )
    if len(wanted) != 1:
        raise InputError(f"--baseline {condition}: give one value. Quote it if it holds a comma.")
    cells = {cell for cell, each in enumerate(facts) if named_among(wanted[0], [each.get(key)])}
    if not cells:
        values = as_typed(each[key] for each in facts if key in each)
        raise InputError(f"--baseline {condition}: no cell has it. {key} is {values}.")
    return cells
