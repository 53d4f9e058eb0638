"""Which steps are missing, and which of them runs next."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from vcl.driver.paces import Paces, Workload, family_of
from vcl.planning.encoding import ShardPlanner, describe_shard
from vcl.planning.outdated import common_precisions, done_markers, step_states
from vcl.planning.plan import Plan, Run
from vcl.planning.resolver import Resolver
from vcl.search.plan import plan_extremes, yet_to_be_planned
from vcl.store.ledger import Ledger, StepState
from vcl.store.records import Outset, Redo, Step, StepKind
from vcl.worker.job import StepResult

MAX_INTERRUPTIONS = 4


@dataclass
class QueuedStep:
    step: Step
    generation: int
    rank: int
    """The place of its seed: the first seed of every cell runs first, for an early rough table."""
    label: str
    stands_in_for: tuple[str, ...] = ()
    """The pruned attempts whose weights it trains again."""
    outdated: str | None = None
    """Why its result no longer counts, if it has one."""
    earlier_seconds: float | None = None
    """What the steps of its sweeps that are most like it took, by their markers."""
    shards: Sequence[str] = ()
    """The encode steps that it waits for."""
    interruptions: int = 0
    """In a row, without getting further."""
    furthest: float = 0.0

    @property
    def waits_for(self) -> list[str]:
        return [*self.shards, self.step.parent] if self.step.parent else [*self.shards]


def missing_steps(
    plans: Sequence[Plan],
    ledger: Ledger,
    redo: Redo | None = None,
    outset: Outset | None = None,
) -> list[QueuedStep]:
    """Parents come before their children. What has finished since the `outset` is not redone."""
    places: dict[str, tuple[Plan, Run]] = {}
    for plan in plans:
        for run in plan.runs:
            places |= {step_id: (plan, run) for step_id in run.step_ids if step_id not in places}
    states: dict[str, StepState] = {}
    for plan in plans:
        for step_id, state in step_states(plan, ledger).items():
            if step_id not in states or state.status != "done":
                states[step_id] = state
    steps = [plan.steps[step_id] for step_id, (plan, _) in places.items()]
    wanted = set()
    for step in steps:
        marker = states[step.id].marker
        # An untrained method learns within its evaluation.
        asked = step.kind == redo or (redo == "train" and not step.parent)
        redone = asked and not (outset and marker and not outset.had(marker))
        if states[step.id].status != "done" or redone or step.parent in wanted:
            wanted.add(step.id)
    pruned: dict[str, tuple[str, ...]] = {}
    for step in reversed(steps):
        if (step.id in wanted or step.id in pruned) and step.parent and step.parent not in wanted:
            marker = states[step.parent].marker
            if marker and ledger.is_pruned(marker):
                pruned[step.parent] = tuple(marker.attempts)

    staying = {key: marker for key, marker in done_markers(states).items() if key not in wanted}
    precisions = {id(plan): common_precisions(plan, staying) for plan in plans}

    earlier = Paces()
    for step in steps if wanted else ():
        if marker := states[step.id].marker:
            earlier.add(Workload.of(step), marker.seconds)

    def queued(step: Step) -> QueuedStep:
        (plan, run), marker = places[step.id], states[step.id].marker
        latest = marker.generation if marker and marker.step_id == step.id else -1
        axes = plan.cells[run.cell].axes.items()
        place = [f"{name}={value}" for name, value in axes if value is not None]
        label = " ".join([*(place or [step.method]), f"seed={run.seed}"])
        label += f" fold={step.fold}" * (step.fold is not None)
        rank = plan.seeds.index(run.seed)
        if step.precision == "auto":
            step = step.model_copy(update={"auto_precision": precisions[id(plan)].get(step.kind)})
        stands_in_for, reason = pruned.get(step.id, ()), states[step.id].reason
        equal, family = earlier.expect(Workload.of(step))
        return QueuedStep(step, latest + 1, rank, label, stands_in_for, reason, equal or family)

    return [queued(step) for step in steps if step.id in wanted or step.id in pruned]


def after_shards(
    todo: Sequence[QueuedStep], planner: ShardPlanner, redo_since: Outset | None = None
) -> list[QueuedStep]:
    """With the encode steps first that the others need.

    A redo also encodes again with a user's own backbone, whose code may read what no id covers.
    """
    shards: dict[str, QueuedStep] = {}
    waiting = []
    for item in todo:
        needed = [(shard, 0) for shard in planner.missing(item.step)]
        if redo_since:
            for shard, marker in planner.of_own_backbone(item.step):
                if redo_since.had(marker):
                    needed.append((shard, marker.generation + 1))
        waiting.append(replace(item, shards=[shard.id for shard, _ in needed]))
        for shard, generation in needed:
            if shard.id not in shards:
                shards[shard.id] = queued_shard(shard, generation)
    return [*shards.values(), *waiting]


def queued_shard(shard: Step, generation: int = 0) -> QueuedStep:
    return QueuedStep(shard, generation, 0, describe_shard(shard))


def count_steps(plans: Sequence[Plan], resolver: Resolver) -> dict[str, Any]:
    """A step that several cells or sweeps share counts once."""
    steps = {step.id: step for plan in plans for step in plan.steps.values()}
    missing = [item.step for item in missing_steps(plans, Ledger(resolver.store))]
    total, todo = (Counter(step.kind for step in some) for some in (steps.values(), missing))
    # A search's trials are yet to be drawn, but their features are known.
    ends = [plan_extremes(plan, resolver.resolve) for plan in plans if yet_to_be_planned(plan)[0]]
    trials = [step for plan in ends for step in plan.steps.values()]
    shards = ShardPlanner(resolver.schemas, resolver.store)
    todo["encode"] = len({shard.id for step in missing + trials for shard in shards.missing(step)})
    total["encode"] = todo["encode"] + len(shards.finished([*steps.values(), *trials]))
    cells = sum(len(plan.cells) for plan in plans)
    for more_cells, train, evaluate in map(yet_to_be_planned, plans):
        cells += more_cells
        total.update(train=train, evaluate=evaluate)
        todo.update(train=train, evaluate=evaluate)
    counts = {kind: {"total": total[kind], "todo": todo[kind]} for kind in get_args(StepKind)}
    return {"cells": cells, **counts}


class StepQueue:
    """Hands out steps as their parents and their features are finished."""

    def __init__(self) -> None:
        self.todo: dict[str, QueuedStep] = {}
        self.results: dict[str, StepResult] = {}
        self._waiting: dict[str, list[QueuedStep]] = defaultdict(list)
        self._ready: list[tuple[int, int, int, str]] = []
        self._arrivals = itertools.count()
        self._first_trainings: dict[Hashable, str] = {}

    @property
    def finished(self) -> bool:
        return len(self.results) == len(self.todo)

    def unfinished(self) -> list[QueuedStep]:
        return [item for step_id, item in self.todo.items() if step_id not in self.results]

    def add(self, todo: Sequence[QueuedStep]) -> None:
        for item in todo:
            if item.step.id in self.todo:
                continue
            self.todo[item.step.id] = item
            self._release_when_ready(item)

    def peek(self) -> QueuedStep | None:
        while self._ready and self._ready[0][-1] in self.results:
            heapq.heappop(self._ready)
        return self.todo[self._ready[0][-1]] if self._ready else None

    def take(self) -> QueuedStep | None:
        return self.todo[heapq.heappop(self._ready)[-1]] if self.peek() else None

    def droppable(self, cancelled: Collection[str]) -> list[str]:
        """The unfinished steps among `cancelled` that no other depends on, children first."""
        needed: set[str] = set()
        unwanted, droppable = set(cancelled), []
        for step_id in reversed([it for it in self.todo if it not in self.results]):
            if step_id in unwanted and step_id not in needed:
                droppable.append(step_id)
                unwanted.update(self.todo[step_id].shards)
            else:
                needed.update(self.todo[step_id].waits_for)
        return droppable

    def put_back(self, step_id: str) -> None:
        """For a try that does not count against the step."""
        self._release(self.todo[step_id])

    def end(self, step_id: str, result: StepResult, progress: float = 0.0) -> StepResult:
        """Returns how the step is counted: one that keeps being interrupted has failed."""
        item = self.todo[step_id]
        if result.status == "interrupted":
            item.interruptions = 1 if progress > item.furthest else item.interruptions + 1
            item.furthest = max(item.furthest, progress)
            if item.interruptions < MAX_INTERRUPTIONS:
                self._release(item)
                return result
            cause = f"Interrupted {MAX_INTERRUPTIONS} times without getting further: {result.cause}"
            result = StepResult("failed", cause)
        self._settle(step_id, result)
        return result

    def _settle(self, step_id: str, result: StepResult) -> None:
        if step_id in self.results:
            return
        self.results[step_id] = result
        for child in self._waiting.pop(step_id, []):
            self._release_when_ready(child)

    def _release_when_ready(self, item: QueuedStep) -> None:
        ended = (self.results[step_id] for step_id in item.waits_for if step_id in self.results)
        if any(result.status != "done" for result in ended):
            return self._settle(item.step.id, StepResult("skipped"))
        queued = (step_id for step_id in reversed(item.waits_for) if step_id in self.todo)
        if unfinished := next((step_id for step_id in queued if step_id not in self.results), None):
            self._waiting[unfinished].append(item)
        else:
            self._release(item)

    def _release(self, item: QueuedStep) -> None:
        heapq.heappush(
            self._ready, (item.rank, self._turn(item.step), next(self._arrivals), item.step.id)
        )

    def _turn(self, step: Step) -> int:
        # Timed steps go last and together: they need a whole device, and so another size of actor.
        if step.timed:
            return 3
        # Evaluations are short, and fill the table.
        if step.kind == "evaluate":
            return 0
        if step.kind == "encode":
            return 1
        # Until each family has begun a training, the time left is only a lower bound.
        first = self._first_trainings.setdefault(family_of(step), step.id)
        return 1 if step.id == first else 2
