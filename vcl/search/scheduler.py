"""Feeds a search's trials, and then its winner, to the queue. All its state is in the store."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from vcl.driver.planner import Planner
from vcl.driver.queue import QueuedStep, StepQueue, missing_steps
from vcl.errors import InputError
from vcl.planning.plan import Plan, Run, Search
from vcl.planning.selection import restrict
from vcl.search.plan import (
    WINNER,
    is_over,
    resolve_values,
    search_so_far,
    trial_of,
    trial_score,
)
from vcl.search.trials import Trial, TrialLog
from vcl.seeds import derive_seed
from vcl.store.ledger import Ledger, StepState
from vcl.store.store import Store
from vcl.worker.job import Pruning

_DRAWS = 50


@dataclass(frozen=True)
class Searcher:
    plan: Plan
    search: Search
    planner: Planner
    store: Store

    def so_far(self) -> Plan:
        return search_so_far(self.plan, self.planner.resolve, self.store)

    def next_steps(self, queue: StepQueue, slots: int) -> list[QueuedStep]:
        """The steps that the queue should have and lacks, with `slots` trials under way at most."""
        if self.search.sampler == "optuna":
            # Trials that all start at once have nothing to learn from.
            slots = min(slots, max(2, self.search.trials // 4))
        while True:
            plan, ledger = self.so_far(), Ledger(self.store)
            states = ledger.states(list(plan.steps))
            trials = [run for run in plan.runs if trial_of(plan, run) != WINNER]
            under_way = [run for run in trials if _is_under_way(run, states, queue)]
            if len(under_way) >= slots or len(trials) == self.search.trials:
                break
            self._add_trial(plan, states)
        runs = under_way or [run for run in plan.runs if trial_of(plan, run) == WINNER]
        todo = missing_steps([restrict(plan, runs)], ledger)
        if self.search.scheduler:
            self._arm(todo, plan, under_way)
        return [item for item in todo if item.step.id not in queue.todo]

    def _add_trial(self, plan: Plan, states: dict[str, StepState]) -> None:
        from vcl.search.samplers import suggest

        log = TrialLog(self.store, self.search.id)
        rungs, scored = log.rungs(), list[tuple[dict[str, Any], float | dict[int, float]]]()
        trials = log.trials()
        for trial, run in zip(trials, plan.runs, strict=False):
            score = trial_score(run, states, self.search.metric)
            if score is not None:
                scored.append((trial.values, score))
            elif is_over(run, states) and trial.number in rungs:
                scored.append((trial.values, rungs[trial.number]))
        number = len(plan.runs)
        for draw in range(_DRAWS):
            seed = derive_seed(self.search.seeds[0], "trial", number, draw) % 2**32
            values = suggest(self.search, scored, seed)
            if draw < _DRAWS - 1 and any(values == trial.values for trial in trials):
                continue
            try:
                resolve_values(self.plan, {number: values}, self.planner.resolve)
            except InputError:
                # Each range's ends are valid, but a value between them or a mixture need not be.
                if draw == _DRAWS - 1:
                    raise
            else:
                return log.add(Trial(number=number, values=values))

    def _arm(self, todo: Collection[QueuedStep], plan: Plan, trials: list[Run]) -> None:
        by_training = {run.train_ids[0]: run for run in reversed(trials)}
        for item in todo:
            if run := by_training.get(item.step.id):
                validation = plan.steps[run.evaluations[0].id]
                item.pruning = Pruning(self.search.id, trial_of(plan, run), validation)


def _is_under_way(run: Run, states: dict[str, StepState], queue: StepQueue) -> bool:
    """A trial that failed in an earlier run gets another try. One that was stopped does not."""
    ended = [queue.endings[step_id].status for step_id in run.step_ids if step_id in queue.endings]
    statuses = {states[step_id].status for step_id in run.step_ids}
    return not (statuses == {"done"} or "stopped" in statuses or set(ended) - {"done"})
