"""From plans to the cost of their missing steps, in all and by cell. Loads no torch."""

import contextlib
import itertools
import math
import sys
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.progress import track

from vcl.costs.cards import CARDS, GIB
from vcl.costs.kept_counts import KeptCounts, shape_of
from vcl.costs.process import Request, measure
from vcl.costs.published import PublishedShardPlanner
from vcl.costs.work import Cached, StepCost, Work
from vcl.data.cache import NodeCache
from vcl.driver.planner import Planner
from vcl.driver.queue import count_steps, missing_steps
from vcl.errors import InputError, check_choice, notify
from vcl.planning.encoding import describe_shard
from vcl.planning.identity import stage_identity
from vcl.planning.plan import Plan
from vcl.search.plan import plan_extremes
from vcl.store.ledger import Ledger
from vcl.store.records import Step


def estimate_sweeps(
    planner: Planner,
    arguments: Sequence[str],
    where: Sequence[str],
    gpu: str | None,
    price: float | None,
) -> dict[str, Any]:
    """What `vcl estimate --json` prints."""
    if gpu is not None:
        check_choice(gpu := str(gpu).lower(), CARDS, "vcl has no figures for the GPU", "The GPUs")
    if price is not None and not (isinstance(price, int | float) and 0 <= price < math.inf):
        raise InputError(f"--price is {price!r}, but should be the cost of an hour, such as 1.20.")
    capacity = NodeCache.default().capacity
    plans = planner.plan_all(arguments, where)
    for note in planner.notes(plans):
        notify(note)

    plans, counts, labels = _missing(planner, plans)
    steps = {step.id: step for plan in plans for step in plan.steps.values() if step.id in counts}
    shards = _missing_shards(planner, steps)
    for shard in itertools.chain(*shards.values()):
        steps[shard.id], counts[shard.id], labels[shard.id] = shard, 1, describe_shard(shard)
    device, costs = _costs(planner, steps, labels, gpu)

    def figures(chosen: Mapping[str, float]) -> dict[str, Any]:
        return _figures([(steps[it], costs[it], count) for it, count in chosen.items()], price)

    def alone(step_ids: Sequence[str]) -> dict[str, Any]:
        missing = [step_id for step_id in step_ids if step_id in counts]
        encoding = [shard.id for step_id in missing for shard in shards[step_id]]
        return figures(dict.fromkeys([*encoding, *missing], 1))

    cells = [
        {"sweep": plan.name, "axes": axes, **alone(ids)}
        for plan in plans
        for axes, ids in _cells(plan)
    ]
    total = figures(counts)
    if total["cache_gb"] * 1e9 > capacity:
        notify(
            f"These steps cache {total['cache_gb']:,.1f} GB, and VCL_CACHE_GB allows "
            f"{capacity / 1e9:g}. What does not fit is computed again, which the hours leave out."
        )
    if too_large := sum(not cell["fits"] for cell in cells):
        notify(
            f"{too_large} of {len(cells)} cells need more memory than the {device} has. Lower "
            "train.micro_batch, eval.batch_size or data.frames, and leave "
            "resources.activation_checkpointing unset."
        )
    basis = "arithmetic" if gpu else "timed"
    return {"basis": basis, "device": device, **total, "cells": cells}


def _missing(
    planner: Planner, plans: Sequence[Plan]
) -> tuple[list[Plan], dict[str, float], dict[str, str]]:
    """The plans to show, how many steps each missing step stands for, and its label."""
    todo = missing_steps([it for it in plans if not it.search], Ledger(planner.store))
    counts, labels = {it.step.id: 1.0 for it in todo}, {it.step.id: it.label for it in todo}
    shown = [plan_extremes(plan, planner.resolve) for plan in plans]
    for plan, ends in zip(plans, shown, strict=True):
        if plan.search:
            notify(f"{plan.name} is a search, so its trials count as the mean of its space's ends.")
            left = count_steps([plan], planner)
            kinds = Counter(step.kind for step in ends.steps.values())
            for step in (it for it in ends.steps.values() if left[it.kind]["todo"]):
                counts[step.id] = left[step.kind]["todo"] / kinds[step.kind]
                labels[step.id] = plan.name
    return shown, counts, labels


def _missing_shards(planner: Planner, steps: Mapping[str, Step]) -> dict[str, list[Step]]:
    """For each step, the encode steps of its own data set that it waits for."""
    shards = PublishedShardPlanner(planner.schemas, planner.store)
    return {step.id: shards.missing(step) for step in steps.values()}


def _costs(
    planner: Planner, steps: Mapping[str, Step], labels: Mapping[str, str], gpu: str | None
) -> tuple[str | None, dict[str, StepCost]]:
    """The device, and each step's cost. Steps of the same shape are measured once."""
    shapes = {step_id: shape_of(step) for step_id, step in steps.items()}
    distinct = {shapes[step.id]: step for step in reversed([*steps.values()])}
    kept = KeptCounts(planner.registry, gpu) if gpu else None
    costs = {shape: cost for shape, step in distinct.items() if kept and (cost := kept.get(step))}
    new = [step for shape, step in distinct.items() if shape not in costs]
    # In this order each backbone is built once.
    new.sort(key=lambda step: (step.weights, step.settings["data.size"]))
    request, device = Request(planner.store.url, planner.registry.code, new, gpu), gpu
    with contextlib.closing(measure(request)) as replies:
        if new:
            device = str(next(replies))
        console, hidden = Console(stderr=True), not sys.stderr.isatty()
        for step in track(new, "Estimating", console=console, transient=True, disable=hidden):
            try:
                costs[shapes[step.id]] = cost = next(replies)
            except InputError as error:
                raise InputError(
                    f"Cannot estimate the {step.kind} step of {labels[step.id]}. {error}"
                ) from None
            if kept:
                kept.put(step, cost)
    return device, {step_id: costs[shape] for step_id, shape in shapes.items()}


def _cells(plan: Plan) -> Iterator[tuple[dict[str, Any], list[str]]]:
    ids: list[list[str]] = [[] for _ in plan.cells]
    for run in plan.runs:
        ids[run.cell] += run.step_ids
    return zip((cell.axes for cell in plan.cells), ids, strict=True)


def _figures(steps: Sequence[tuple[Step, StepCost, float]], price: float | None) -> dict[str, Any]:
    cached: dict[Hashable, Cached] = {}
    for step, cost, count in steps:
        own = {(step.parent, key): it * count for key, it in cost.of_parent.items()}
        stages = {
            stage_identity(step, name, ignores): Cached(work * count, 0)
            for name, ignores, work in cost.stages
        }
        for key, entry in (*cost.shared.items(), *own.items(), *stages.items()):
            cached[key] = max(entry, cached.get(key, entry), key=lambda it: it.size)
    work = sum((cost.work * count for _, cost, count in steps), Work())
    work = sum((entry.work for entry in cached.values()), work)
    return {
        "steps": round(sum(count for *_, count in steps)),
        "tflop": work.flop / 1e12,
        "hours": work.seconds / 3600,
        "cost": None if price is None else price * work.seconds / 3600,
        "peak_memory_gb": max((cost.peak_bytes for _, cost, _ in steps), default=0) / GIB,
        "activation_checkpointing": any(cost.checkpointing for _, cost, _ in steps),
        "fits": all(cost.fits for _, cost, _ in steps),
        "cache_gb": sum(entry.size for entry in cached.values()) / 1e9,
        "store_gb": sum(cost.store_bytes * count for _, cost, count in steps) / 1e9,
    }
