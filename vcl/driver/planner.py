"""From what a user names to a plan."""

from collections.abc import Iterator, Sequence

from vcl.data.catalog import open_dataset
from vcl.errors import InputError, did_you_mean
from vcl.methods.registry import Registry
from vcl.planning.cells import Grid, located
from vcl.planning.checks import check_cell
from vcl.planning.graph import Graph
from vcl.planning.overrides import apply_overrides, split_arguments
from vcl.planning.plan import Cell, Plan
from vcl.planning.selection import select
from vcl.planning.shipped import shipped_names
from vcl.planning.stored import stored_names, stored_plan
from vcl.planning.sweep import Sweep
from vcl.planning.sweep_file import find_sweep, read_sweep
from vcl.planning.table_block import read_layout
from vcl.search.plan import plan_search, search_so_far
from vcl.search.space import read_search
from vcl.store.store import Store

MAX_RUNS = 300_000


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

    def notes(self, plans: Sequence[Plan]) -> list[str]:
        """What to tell the user about these plans, each thing once."""
        absent = [open_dataset(self.store, name) for it in plans for name in it.absent_datasets]
        notes = [note for plan in plans for note in plan.notes]
        notes += [f"{it.name} is not added yet. To add it: {it.add_command}" for it in absent]
        return list(dict.fromkeys(notes))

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
            table=read_layout(sweep, list(axes), [cell.resolved.settings for cell in cells]),
            published=sweep.published or [],
            source_hashes={name: self.registry.source_hash(name) for name in sorted(methods)},
            absent_datasets=[it.name for it in graph.datasets.values() if not it.added],
            notes=[*sweep.notes, *self._unknown_datasets(sweep), *graph.notes],
        )

    def _unknown_datasets(self, sweep: Sweep) -> Iterator[str]:
        """Only a note, since a rule may well be about a data set that another store has."""
        for rule in sweep.rules or []:
            entry = rule.when.get("data.name")
            for name in entry.values if entry and not entry.inherited else []:
                try:
                    open_dataset(self.store, str(name))
                except InputError as error:
                    yield f"{rule.when['data.name'].origin}: this rule cannot apply. {error}"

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
    if sweep.seeds is None or sweep.seeds.value is None:
        return [0]
    value, seeds = sweep.seeds.value, sweep.seeds.values
    valid = all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
    if not seeds or not valid or len(set(seeds)) < len(seeds):
        raise sweep.seeds.origin.error(
            f"seeds is {value}, but should be distinct whole numbers from 0, as in [0, 1, 2]."
        )
    return seeds
