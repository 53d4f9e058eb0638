"""From what a user names to a plan."""

from collections.abc import Sequence
from typing import Any

from vcl.errors import InputError, did_you_mean
from vcl.methods.registry import Registry
from vcl.planning.cells import Grid, located
from vcl.planning.checks import check_cell
from vcl.planning.graph import Graph
from vcl.planning.overrides import apply_overrides, split_arguments
from vcl.planning.plan import Cell, Plan, TableLayout
from vcl.planning.search import read_search
from vcl.planning.selection import select
from vcl.planning.shipped import shipped_names
from vcl.planning.stored import stored_names, stored_plan
from vcl.planning.sweep import Sweep
from vcl.planning.sweep_file import find_sweep, read_sweep
from vcl.planning.trials import plan_search, search_so_far
from vcl.store.store import Store

MAX_RUNS = 300_000
METRICS = (
    *("accuracy", "forgetting", "average_incremental_accuracy"),
    *("backward_transfer", "forward_transfer", "train_batch_seconds", "inference_batch_seconds"),
)


class Planner:
    def __init__(self, store: Store, registry: Registry) -> None:
        self.store, self.registry = store, registry

    def plan_all(self, arguments: Sequence[str], where: Sequence[str] = ()) -> list[Plan]:
        """`arguments` are sweeps and overrides, mixed as on the command line."""
        references, overrides = split_arguments(arguments)
        return [self.plan(reference, overrides, where) for reference in references]

    def plan_one(self, arguments: Sequence[str], where: Sequence[str] = ()) -> Plan:
        references, overrides = split_arguments(arguments)
        if len(references) > 1:
            raise InputError(f"Name one sweep here, not {' and '.join(references)}.")
        return self.plan(references[0], overrides, where)

    def plan(
        self, reference: str, overrides: Sequence[str] = (), where: Sequence[str] = ()
    ) -> Plan:
        """`reference` is a path, a URL, a shipped name or a stored name."""
        url = find_sweep(reference)
        if url is None:
            return select(self._stored(reference, overrides), where)
        sweep = apply_overrides(read_sweep(url, reference), overrides)
        if not sweep.search:
            return select(self.resolve(sweep), where)
        plan = plan_search(sweep, read_search(sweep, _seeds(sweep)), self.resolve)
        return select(search_so_far(plan, self.resolve, self.store), where)

    def resolve(self, sweep: Sweep) -> Plan:
        seeds, cells = _seeds(sweep), Grid(sweep, self.registry).cells()
        if len(cells) * len(seeds) > MAX_RUNS:
            raise InputError(
                f"{sweep.name} has {len(cells):,} cells and {len(seeds):,} seeds. "
                f"The limit on their product is {MAX_RUNS:,}."
            )
        graph, runs = Graph(self.store, self.registry), []
        for index, cell in enumerate(cells):
            with located(cell.resolved.entries, sweep.name):
                check_cell(cell.resolved)
                runs += [graph.add(index, cell, seed) for seed in seeds]
        axes = {
            name: [label for label, _ in axis.points]
            for name, axis in sweep.axes.items()
            if any(cell.axes[name] is not None for cell in cells)
        }
        methods = {step.settings["method.name"] for step in graph.steps.values()}
        return Plan(
            name=sweep.name,
            description=sweep.description,
            axes=axes,
            seeds=seeds,
            cells=[
                Cell(axes={name: cell.axes[name] for name in axes}, settings=cell.resolved.flat)
                for cell in cells
            ],
            runs=runs,
            steps=graph.steps,
            table=_layout(sweep, axes),
            published=sweep.published or [],
            source_hashes={name: self.registry.source_hash(name) for name in sorted(methods)},
            absent_datasets=[it.name for it in graph.datasets.values() if not it.added],
            notes=list(graph.notes),
        )

    def _stored(self, name: str, overrides: Sequence[str]) -> Plan:
        plan = stored_plan(self.store, name)
        if plan is None:
            hint = did_you_mean(name, [*shipped_names(), *stored_names(self.store)])
            raise InputError(
                f"{name} is not a file, a shipped sweep, or a sweep stored in {self.store.url}."
                f"{hint or ' `vcl sweeps` and `vcl sweeps --stored` list them.'}"
            )
        if overrides:
            raise InputError(
                f"{name} is a stored sweep, which cannot change, so {overrides[0]} does not apply. "
                "Select cells with --where, or name the sweep's file."
            )
        installed = {spec.name for spec in self.registry.specs} & plan.source_hashes.keys()
        if plan.search and installed:
            return search_so_far(plan, self.resolve, self.store)
        current = {method: self.registry.source_hash(method) for method in installed}
        return plan.model_copy(update={"source_hashes": plan.source_hashes | current})


def _seeds(sweep: Sweep) -> list[int]:
    if sweep.seeds is None:
        return [0]
    value = sweep.seeds.value
    seeds = value if isinstance(value, list) else [value]
    valid = all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
    if not seeds or not valid or len(set(seeds)) < len(seeds):
        raise sweep.seeds.origin.error(
            f"seeds is {value}, but should be distinct whole numbers from 0, as in [0, 1, 2]."
        )
    return seeds


def _layout(sweep: Sweep, axes: dict[str, list[Any]]) -> TableLayout:
    layout = {}
    for part, entry in sweep.table.items():
        value = entry.value or []
        names = [str(name) for name in (value if isinstance(value, list) else [value])]
        known, kind = (METRICS, "metric") if part == "metric" else (list(axes), "axis")
        for name in names:
            if name not in known and not (entry.inherited or ("grid", name) in sweep.removed):
                hint = did_you_mean(name, known) or f" There are: {', '.join(known) or 'none'}."
                raise entry.origin.error(f"table.{part} names {name}, which is no {kind}.{hint}")
        layout[part] = [name for name in names if name in known]
    return TableLayout(**layout)
