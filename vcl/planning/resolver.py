"""From a sweep to its plan: cells, then steps."""

from collections.abc import Iterator
from functools import cache

from vcl.backbones.catalog import Catalog
from vcl.data.catalog import open_dataset
from vcl.errors import InputError
from vcl.methods.registry import Registry
from vcl.planning.cells import Grid, located
from vcl.planning.graph import Graph
from vcl.planning.outdated import step_states
from vcl.planning.plan import Cell, Plan
from vcl.planning.schema import Schemas
from vcl.planning.sweep import Sweep
from vcl.planning.table_block import read_layout
from vcl.store.ledger import Ledger, StepState
from vcl.store.records import Step
from vcl.store.store import Store

MAX_RUNS = 300_000


class Resolver:
    def __init__(self, store: Store, registry: Registry) -> None:
        self.store, self.registry, self.schemas = store, registry, Schemas(registry)
        self.backbones = Catalog(store, registry.backbones)
        self._version = cache(registry.version)

    def with_present_methods(self, plan: Plan) -> Plan:
        """A stored plan, whose results are then held against the code that is at hand."""
        used = {step.method for step in plan.steps.values()}
        if plan.search:
            used.add(plan.search.base.get("method.name", ""))
        names = [spec.name for spec in self.registry.specs if spec.name in used]
        return plan.model_copy(update={"methods": {name: self._version(name) for name in names}})

    def judge(self, *steps: Step) -> dict[str, StepState]:
        """The states of steps that are named by their ids, and not by a sweep."""
        by_id = {step.id: step for step in steps}
        alone = Plan(name="", axes={}, seeds=[], cells=[], runs=[], steps=by_id)
        return step_states(self.with_present_methods(alone), Ledger(self.store))

    def resolve(self, sweep: Sweep) -> Plan:
        seeds, grid = seeds_of(sweep), Grid(sweep, self.schemas, self.backbones)
        cells = grid.cells()
        if len(cells) * len(seeds) > MAX_RUNS:
            raise InputError(
                f"{sweep.name} has {len(cells):,} cells and {len(seeds):,} seeds. "
                f"The limit on their product is {MAX_RUNS:,}."
            )
        graph, runs = Graph(self.store, self.schemas, grid, sweep.pinned_dataset), []
        for index, cell in enumerate(cells):
            with located(cell.entries, sweep.name):
                runs += [graph.add_run(index, cell, seed) for seed in seeds]
        axes = {
            name: [label for label, _ in axis.points]
            for name, axis in sweep.axes.items()
            if any(cell.axes[name] is not None for cell in cells)
        }
        planned = [
            Cell(
                axes={name: cell.axes[name] for name in axes},
                settings=self.schemas.of(cell.settings).dotted(cell.settings),
                axis_keys=list(cell.from_grid),
            )
            for cell in cells
        ]
        methods = {step.method for step in graph.steps.values()}
        return Plan(
            name=sweep.name,
            description=sweep.description,
            axes=axes,
            seeds=seeds,
            cells=planned,
            runs=runs,
            steps=graph.steps,
            table=read_layout(sweep, list(axes), planned),
            published=sweep.published or [],
            methods={name: self._version(name) for name in sorted(methods)},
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


def seeds_of(sweep: Sweep) -> list[int]:
    if sweep.seeds is None or sweep.seeds.value is None:
        return [0]
    value, seeds = sweep.seeds.value, sweep.seeds.values
    valid = all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
    if not seeds or not valid or len(set(seeds)) < len(seeds):
        raise sweep.seeds.origin.error(
            f"seeds is {value}, but should be distinct whole numbers from 0, as in [0, 1, 2]."
        )
    return seeds
