"""What is running in a store, and which weights and features it may yet need."""

import contextlib
from collections.abc import Callable, Iterable

from vcl.errors import DamagedFile
from vcl.maintenance.inventory import Inventory, StoredFile
from vcl.planning.plan import Plan
from vcl.planning.stored import plan_paths, read_plan
from vcl.search.plan import yet_to_be_planned
from vcl.store import paths
from vcl.store.attempt import attempts_at
from vcl.store.claims import live_claims, read_runs
from vcl.store.ledger import Ledger
from vcl.store.records import Step
from vcl.store.store import Store


def running_ids(store: Store) -> set[str]:
    """A step is claimed before its worker starts, and a worker may outlive its run's claims."""
    claimed = {claim.step_id for claim, _ in live_claims(store)}
    return claimed | {beat.step_id for beat in Ledger(store).live_heartbeats()}


def begun_steps(store: Store, step_ids: Iterable[str]) -> list[Step]:
    """As their newest attempts have recorded them."""
    steps = []
    for attempt in (it for step_id in step_ids for it in attempts_at(store, step_id)[-1:]):
        with contextlib.suppress(DamagedFile):  # It may not have written that yet.
            steps.append(attempt.read_provenance().step)
    return steps


class Demand:
    """What running steps read, and the unfinished steps of sweeps that are not abandoned."""

    def __init__(
        self, store: Store, inventory: Inventory, is_recent: Callable[[Iterable[StoredFile]], bool]
    ) -> None:
        plans, running, ledger = _current_plans(store), running_ids(store), Ledger(store)
        self.steps = begun_steps(store, running)
        """Those that are running, or may be about to."""
        self.trainings = running | {step.parent for step in self.steps if step.parent}
        """The ids of those whose weights must stay."""
        # A run between two steps does not show which sweep it is at, so none is then abandoned.
        busy = bool(running) or any(run.is_alive for run in read_runs(store))
        redone = running & set(ledger.finished)
        listed = {file.path: file for file in inventory.files}
        planned = {step_id for plan in plans.values() for step_id in plan.steps}
        searches = inventory.by_folder(paths.SEARCHES)
        for path, plan in plans.items():
            trials = searches[plan.search.id] if plan.search else []
            files = inventory.of_steps(plan.steps) + trials
            if not busy and path in listed and not is_recent([listed[path], *files]):
                continue
            is_searching = any(yet_to_be_planned(plan))
            if is_searching:
                # Any trial may win, and a search stores its new ones only when it ends.
                self.trainings |= inventory.attempts.keys() - planned
            # The store does not show what a --redo has queued.
            if is_searching or redone & plan.steps.keys():
                self.steps += plan.steps.values()
                self.trainings |= plan.steps.keys()
            else:
                self._add_unfinished(plan, ledger)

    def _add_unfinished(self, plan: Plan, ledger: Ledger) -> None:
        """Not only parents stay: one that was pruned earlier is trained again from its own."""
        states, ancestors = ledger.states(list(plan.steps)), set[str | None]()
        for step in reversed(plan.steps.values()):
            if states[step.id].status != "done" or step.id in ancestors:
                self.steps.append(step)
                ancestors.add(step.parent)
        self.trainings.update(filter(None, ancestors))


def _current_plans(store: Store) -> dict[str, Plan]:
    """By path. A search is stored again as it gains trials, and only its newest plan counts."""
    newest = {}
    for path in sorted(plan_paths(store), key=lambda path: path.rpartition("/")[2]):
        plan = read_plan(store, path)
        newest[plan.search.to_bytes() if plan.search else path] = path, plan
    return dict(newest.values())
