"""`vcl run`: plans sweeps, checks what can be checked, and runs the steps that are missing."""

import contextlib
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from vcl.data.catalog import open_dataset
from vcl.driver.backends import in_process, on_ray
from vcl.driver.planner import Planner
from vcl.driver.queue import QueuedStep, StepQueue, missing_steps
from vcl.errors import InputError, notify
from vcl.methods.registry import Registry
from vcl.planning.plan import Plan
from vcl.planning.selection import restrict
from vcl.planning.stored import check_stored_name, store_plan
from vcl.search.plan import extremes, resolve_values, search_so_far
from vcl.search.scheduler import Searcher
from vcl.store.ledger import Ledger
from vcl.store.records import Step, StepKind
from vcl.store.store import Store
from vcl.worker.job import RunContext, StepResult
from vcl.worker.provenance import current_commit


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    address: str | None = None
    name: str | None = None
    redo: StepKind | None = None
    smoke: bool = False
    debug: bool = False

    @property
    def leaves_results(self) -> bool:
        return not (self.smoke or self.debug)


@dataclass(frozen=True)
class Outcome:
    plans: list[Plan]
    store: Store
    """Where the results are. That of a smoke or debug run is gone once `run_sweeps` is left."""
    failed: bool


@contextlib.contextmanager
def run_sweeps(
    planner: Planner, arguments: Sequence[str], where: Sequence[str], options: RunOptions
) -> Iterator[Outcome]:
    store, plans = planner.store, planner.plan_all(arguments, where)
    check_options(options, plans, where)
    check_runnable(plans, store)
    for note in dict.fromkeys(note for plan in plans for note in plan.notes):
        notify(note)
    if options.smoke:
        plans = [_for_smoke(plan, planner) for plan in plans]
    with _results_store(store, options) as results:
        searches = [Searcher(it, it.search, planner, results) for it in plans if it.search]
        todo = missing_steps([it for it in plans if not it.search], Ledger(results), options.redo)
        _check_methods(todo, planner.registry)
        if options.leaves_results:
            for plan in plans:
                notify(f"{plan.name} is stored as {store_plan(store, plan, options.name)}")
        searching = [search for search in searches if search.next_steps(StepQueue(), 1)]
        kinds = Counter(item.step.kind for item in todo)
        if todo or not searching:
            notify(f"To run: {kinds['train']} train and {kinds['evaluate']} evaluate steps.")
        endings = {}
        if todo or searching:
            endings = _run_missing(todo, searching, plans, planner, results, options)
        plans = [search_so_far(it, planner.resolve, results) if it.search else it for it in plans]
        for plan in plans:
            if plan.search and options.leaves_results:
                store_plan(store, plan, options.name)
        yield Outcome(plans, results, failed=_report_failures(endings, options))


def check_runnable(plans: Sequence[Plan], store: Store) -> None:
    for plan in plans:
        for name in plan.absent_datasets:
            command = open_dataset(store, name).add_command
            raise InputError(f"{plan.name} needs {name}, which is not added yet. Run: {command}")


def _run_missing(
    todo: list[QueuedStep],
    searches: list[Searcher],
    plans: Sequence[Plan],
    planner: Planner,
    results: Store,
    options: RunOptions,
) -> dict[str, StepResult]:
    results.initialise()
    code, revision = planner.registry.code, current_commit()
    campaign = RunContext(planner.store.url, results.url, code, revision, options.smoke)
    if options.debug:
        return in_process(todo, campaign, searches)
    # All first steps, not just the missing ones: a resumed run then has the same threads and bits.
    steps = [step for plan in plans if not plan.search for step in plan.steps.values()]
    width = len({step.id for step in steps if not step.parent})
    width += sum(plan.search.trials for plan in plans if plan.search)
    endings = on_ray(todo, campaign, options.address, width, searches)
    Ledger(results).write_index()
    return endings


def check_options(options: RunOptions, plans: Sequence[Plan], where: Sequence[str]) -> None:
    if (where or options.redo) and any(plan.search for plan in plans):
        raise InputError("A search chooses its own steps, so it runs without --where and --redo.")
    if options.debug and options.address:
        raise InputError("--debug runs in this process, so it takes no --address.")
    if options.redo not in (None, *get_args(StepKind)):
        raise InputError(f"--redo is {options.redo}, but should be train or evaluate.")
    if options.name is not None:
        check_stored_name(options.name)
        if len(plans) > 1:
            raise InputError(f"--name names one sweep, and this command has {len(plans)}.")


def _check_methods(todo: Sequence[QueuedStep], registry: Registry) -> None:
    """A stored sweep may name a method that is not loaded now, or has been revised."""
    for step in (item.step for item in todo):
        spec = registry.spec(step.settings["method.name"])
        if not step.id.endswith(f"-r{spec.revision}"):
            raise InputError(
                f"{spec.name} has been revised since this sweep was stored. Run the sweep's file."
            )


def _for_smoke(plan: Plan, planner: Planner) -> Plan:
    """Every cell at its first seed, with what its method says to cut down."""
    if plan.search:
        plan = resolve_values(plan, extremes(plan.search), planner.resolve)
    plan = restrict(plan, [run for run in plan.runs if run.seed == plan.seeds[0]])

    def cut_down(step: Step) -> Step:
        cuts = planner.registry.spec(step.settings["method.name"]).smoke
        return step.model_copy(update={"settings": step.settings | dict(cuts)})

    return plan.model_copy(update={"steps": {key: cut_down(it) for key, it in plan.steps.items()}})


@contextlib.contextmanager
def _results_store(store: Store, options: RunOptions) -> Iterator[Store]:
    if options.leaves_results:
        yield store
    elif options.address is None:
        with tempfile.TemporaryDirectory(prefix="vcl-scratch-") as folder:
            yield Store(folder)
    else:
        scratch = Store(f"{store.url}/scratch/{uuid.uuid4().hex}")
        try:
            yield scratch
        finally:
            with contextlib.suppress(OSError):
                scratch.files.fs.rm(scratch.files.locate(""), recursive=True)


def _report_failures(endings: dict[str, StepResult], options: RunOptions) -> bool:
    failures = {step_id: it for step_id, it in endings.items() if it.status == "failed"}
    for ending in failures.values():
        if ending.bad_input:
            raise InputError(ending.cause)
    for cause, count in Counter(ending.cause for ending in failures.values()).items():
        example = next(step_id for step_id, ending in failures.items() if ending.cause == cause)
        log = f" See: vcl logs {example}" if options.leaves_results else ""
        notify(f"{count} failed: {cause}{log}")
    return bool(failures)
