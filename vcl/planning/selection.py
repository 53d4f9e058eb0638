"""`--where`: keeps some of a plan's cells, and the steps behind them."""

from collections.abc import Sequence
from typing import Any

from vcl.errors import InputError, did_you_mean
from vcl.planning.overrides import as_typed, named_among, parse_assignment
from vcl.planning.plan import Plan, Run


def select(plan: Plan, conditions: Sequence[str]) -> Plan:
    """All conditions must hold. `KEY=A,B` takes either, and `KEY!=A,B` neither.

    `null` stands for the cells without the key.
    """
    if not conditions:
        return plan
    known = {"seed", "seeds", *plan.axes, *(key for cell in plan.cells for key in cell.settings)}
    runs, notes = plan.runs, list(plan.notes)
    for condition in conditions:
        key, wanted = parse_assignment(condition)
        key, negated = key.removesuffix("!").rstrip(), key.endswith("!")
        problem = f"--where {condition}: no cell of {plan.name} has"
        if key not in known:
            raise InputError(f"{problem} {key}.{did_you_mean(key, known)}")
        present = [_value(plan, run, key) for run in runs]
        # Leaving out what another condition has already left out is no mistake.
        possible = [_value(plan, run, key) for run in plan.runs] if negated else present
        for value in wanted or [""]:
            if not named_among(value, possible):
                raise InputError(f"{problem} {as_typed([value])}. {key} is {as_typed(possible)}.")
        if key in plan.axes and None in present and None not in wanted and not negated:
            notes.append(f"--where {condition} leaves out cells with no {key}. Add ,null for them.")
        runs = [
            run
            for run, value in zip(runs, present, strict=True)
            if any(named_among(it, [value]) for it in wanted) != negated
        ]
        if not runs:
            raise InputError(f"--where {condition} leaves no cell of {plan.name}.")
    return restrict(plan, runs).model_copy(update={"notes": notes})


def restrict(plan: Plan, runs: list[Run]) -> Plan:
    """The plan with just these of its runs."""
    places = {old: new for new, old in enumerate(sorted({run.cell for run in runs}))}
    cells = [plan.cells[index] for index in places]
    needed = {step_id for run in runs for step_id in run.step_ids}
    taken = {name: {repr(cell.axes[name]) for cell in cells} for name in plan.axes}
    seeds = {run.seed for run in runs}
    return plan.model_copy(
        update={
            "axes": {
                name: [value for value in values if repr(value) in taken[name]]
                for name, values in plan.axes.items()
            },
            "seeds": [seed for seed in plan.seeds if seed in seeds],
            "cells": cells,
            "runs": [run.model_copy(update={"cell": places[run.cell]}) for run in runs],
            "steps": {step_id: step for step_id, step in plan.steps.items() if step_id in needed},
        }
    )


def _value(plan: Plan, run: Run, key: str) -> Any:
    if key in ("seed", "seeds"):
        return run.seed
    cell = plan.cells[run.cell]
    return cell.axes[key] if key in cell.axes else cell.settings.get(key)
