"""Runs a cell's steps in this process, through the real planner, engine and store."""

from dataclasses import dataclass

import vcl
from vcl.driver.planner import Planner
from vcl.driver.queue import after_shards, missing_steps
from vcl.driver.run import run_in_process
from vcl.methods.registry import Registry
from vcl.planning.cells import Grid
from vcl.planning.encoding import ShardPlanner
from vcl.planning.schema import Schemas
from vcl.planning.selection import restrict
from vcl.planning.sweep import KeyValue, Sweep
from vcl.planning.yaml_reader import Origin
from vcl.store.attempt import Attempt
from vcl.store.ledger import Ledger, read_marker
from vcl.worker.job import RunContext
from vcl.worker.restore import load_method

DEFAULTS = {"data.name": "shapes", "backbone.name": "tiny", "resources.cpus": 1}


def sweep_of(settings, seed=0):
    base = {key: KeyValue(key, it, Origin("test"), inherited=True) for key, it in DEFAULTS.items()}
    base |= {key: KeyValue(key, value, Origin("test")) for key, value in settings.items()}
    return Sweep("test", base=base, seeds=KeyValue("seeds", [seed], Origin("test")))


def resolve(settings):
    """Validated settings, on `shapes` with `tiny` unless they say otherwise."""
    [cell] = Grid(sweep_of(settings), Schemas(Registry())).cells()
    return cell.settings


def plan_of(store, settings, seed=0):
    return Planner(store, Registry()).resolve(sweep_of(settings, seed))


def run_here(store, plan, code=(), *, encode=False):
    """Run what is missing, with encode steps only if asked. An error in a step is raised."""
    store.initialise()
    run, planner = RunContext(store.url, store.url, code), Planner(store, Registry(code))
    todo = missing_steps([plan], Ledger(store))
    if encode:
        todo = after_shards(todo, ShardPlanner(planner.schemas, store))
    return run_in_process(run, planner, todo, [])


def statuses(*sweep, **options):
    """Those of a sweep's train and evaluate steps."""
    steps = vcl.status(*sweep, **options)
    return steps.filter(steps["kind"] != "encode")["status"].to_list()


def train_only(store, settings, seed=0):
    plan = plan_of(store, settings, seed)
    run_here(store, restrict(plan, [plan.runs[0].model_copy(update={"evaluations": []})]))


@dataclass
class Outcome:
    metrics: dict
    tables: dict
    """The evaluation's, and the training's curves."""
    store: object
    train_id: str | None

    @property
    def method(self):
        return self.train_id and load_method(self.store, self.train_id, Registry())


def train_and_evaluate(store, settings, seed=0):
    plan = plan_of(store, settings, seed)
    run_here(store, plan)
    [run] = plan.runs
    tables = {}
    for step_id in (*run.train_ids[-1:], run.evaluations[-1].id):
        marker = read_marker(store, step_id)
        for name in ("curves", "episodes", "videos", "features"):
            if (attempt := Attempt.of(store, marker)).has_table(name):
                tables[name] = attempt.read_table(name)
    return Outcome(marker.metrics, tables, store, run.train_ids[-1] if run.train_ids else None)
