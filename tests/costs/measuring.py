"""Measures steps in this process, which saves starting another."""

from tests.methods.harness import plan_of
from vcl.costs.cards import CARDS
from vcl.costs.estimate import _figures
from vcl.costs.measure import Measurer
from vcl.costs.meters import Counter
from vcl.driver.planner import Planner
from vcl.driver.queue import after_shards, missing_steps
from vcl.driver.run import run_in_process
from vcl.methods.registry import Registry
from vcl.planning.encoding import ShardPlanner
from vcl.planning.schema import Schemas
from vcl.store.ledger import Ledger
from vcl.worker.job import RunContext


def costs_of(store, settings, card=CARDS["a10g"], meter=None):
    """Each step's, with the training first."""
    measurer = Measurer(meter or Counter(card), store, Registry())
    return [measurer.cost(step) for step in plan_of(store, settings).steps.values()]


def figures_of(store, plans, meter):
    """Of all their steps, and of the encode steps that the store lacks."""
    shards = ShardPlanner(Schemas(Registry()), store)
    steps = {step.id: step for plan in plans for step in plan.steps.values()}
    steps |= {shard.id: shard for step in steps.values() for shard in shards.missing(step)}
    measurer = Measurer(meter, store, Registry())
    return _figures([(step, measurer.cost(step), 1) for step in steps.values()], None)


def encode(store, plan):
    """Runs the plan's encode steps, and no others."""
    store.initialise()
    planner = Planner(store, Registry())
    todo = after_shards(missing_steps([plan], Ledger(store)), ShardPlanner(planner.schemas, store))
    shards = [queued for queued in todo if queued.step.kind == "encode"]
    run_in_process(RunContext(store.url, store.url, ()), planner, shards, [])
