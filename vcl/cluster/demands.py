"""What sweeps ask of a cluster, checked on the laptop and again on the head."""

from collections.abc import Sequence

from vcl.driver.planner import Planner
from vcl.driver.queue import after_shards, missing_steps
from vcl.planning.encoding import ShardPlanner
from vcl.planning.plan import Plan
from vcl.search.plan import plan_extremes
from vcl.store.ledger import Ledger
from vcl.store.records import Step
from vcl.tune.capacity import Capacity


def steps_to_run(plans: Sequence[Plan], planner: Planner, everything: bool) -> list[Step]:
    """The missing ones, unless `everything`. A search's extremes stand for its trials."""
    grids = [plan for plan in plans if not plan.search]
    whole = [plan_extremes(plan, planner.resolve) for plan in plans if plan.search]
    if everything:
        return [step for plan in (*grids, *whole) for step in plan.steps.values()]
    todo = missing_steps(grids, Ledger(planner.store))
    missing = [
        item.step for item in after_shards(todo, ShardPlanner(planner.schemas, planner.store))
    ]
    return missing + [step for plan in whole for step in plan.steps.values()]


def check_resources(steps: Sequence[Step], planner: Planner, capacity: Capacity) -> None:
    for step in steps:
        capacity.allocate(planner.schemas.settings_of(step), step.kind, width=len(steps))
