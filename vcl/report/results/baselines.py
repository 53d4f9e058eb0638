"""Which cell is compared with which."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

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
    shared = _shared_axes(axes, baselines, others, named)
    if plan.search:
        # Trials differ in every searched setting at once, and the winner has another test set.
        shared = ["eval.split"]
    pairs = [
        (cell, base)
        for cell, matches in _matching(axes, others, baselines, shared)
        for base in matches
        if plan.cells[cell].protocol.name == plan.cells[base].protocol.name
    ]
    if not pairs:
        raise InputError(
            f"--baseline {typed} leaves nothing to compare: no other cell of {plan.name} has the "
            "same protocol and the same values on the remaining axes."
            + (" Only the winner is scored on test data. Name a trial." if plan.search else "")
        )
    return pairs


def default_pairs(sweep: SweepResults) -> list[Pair]:
    """Among cells with the same test set, the baseline is the first value of one axis.

    That is the axis that sets the method, or else the first that varies, so no result can sway it.
    """
    plan, axes = sweep.plan, sweep.axes
    test_sets: dict[str, list[int]] = defaultdict(list)
    for cell in range(0 if plan.search else len(plan.cells)):
        test_sets[plan.cells[cell].test_set].append(cell)
    pairs = []
    for cells in test_sets.values():
        _, apart = axes.split(cells)
        if not apart:
            continue
        axis = next((axis for axis in apart if _sets_method(sweep, axis, cells)), apart[0])
        first = axes.place(cells[0], [axis])
        baselines = [cell for cell in cells if axes.place(cell, [axis]) == first]
        others = [cell for cell in cells if axes.place(cell, [axis]) != first]
        shared = _shared_axes(axes, baselines, others, {axis})
        for cell, matches in _matching(axes, others, baselines, shared):
            pairs += [(cell, base) for base in matches[:1]]
    return sorted(pairs)


def _sets_method(sweep: SweepResults, axis: str, cells: Sequence[int]) -> bool:
    methods = {
        (sweep.axes.place(cell, [axis]), sweep.plan.cells[cell].settings["method.name"])
        for cell in cells
    }
    places = {place for place, _ in methods}
    return len(methods) == len(places) and (ABSENT,) not in places


def _shared_axes(
    axes: Axes, baselines: Sequence[int], others: Sequence[int], named: set[str]
) -> list[str]:
    """A baseline named by a setting may also imply a bundle, which the other cells cannot share."""
    return [
        axis
        for axis in axes.names
        if axis not in named and _positions(axes, axis, baselines) & _positions(axes, axis, others)
    ]


def _matching(
    axes: Axes, cells: Sequence[int], baselines: Sequence[int], shared: Sequence[str]
) -> Iterator[tuple[int, list[int]]]:
    """Each cell, with the baselines that agree with it on those axes that both have."""
    places = {cell: axes.place(cell, shared) for cell in (*cells, *baselines)}

    def agree(cell: int, base: int) -> bool:
        return all(
            a == b or ABSENT in (a, b) for a, b in zip(places[cell], places[base], strict=True)
        )

    for cell in cells:
        yield cell, [base for base in baselines if agree(cell, base)]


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
