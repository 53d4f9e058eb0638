"""`--where`: keeps some of a plan's cells, and the steps behind them."""

from collections.abc import Sequence
from typing import Any

from vcl.errors import InputError, did_you_mean
from vcl.planning.overrides import named_among, parse_assignment
from vcl.planning.plan import Plan, Run


def select(plan: Plan, conditions: Sequence[str]) -> Plan:
    """All conditions must hold. `KEY=A,B` takes either, and `null` the cells without the key."""
    runs = plan.runs
    for condition in conditions:
        key, wanted = parse_assignment(condition)
        present = [_value(plan, run, key) for run in runs]
        if all(_value(plan, run, key) is None for run in plan.runs) and wanted != [None]:
            known = {*plan.axes, *(key for cell in plan.cells for key in cell.settings)}
            raise InputError(
                f"--where {condition}: no cell of {plan.name} has {key}.{did_you_mean(key, known)}"
            )
        for value in wanted:
            if not named_among(value, present):
                choices = ", ".join(dict.fromkeys(str(it) for it in present if it is not None))
                raise InputError(f"--where {condition}: no cell has {value}. {key} is {choices}.")
        runs = [
            run
            for run, value in zip(runs, present, strict=True)
            if any(named_among(it, [value]) for it in wanted)
        ]
    return restrict(plan, runs) if conditions else plan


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
