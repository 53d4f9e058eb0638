"""Which finished steps still count. A result is outdated unless it is what a run would give now."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from vcl.errors import DamagedFile
from vcl.planning.earlier_releases import EarlierResults, precision_of
from vcl.planning.plan import Plan
from vcl.store.attempt import Attempt
from vcl.store.ledger import REVISED, Ledger, StepState
from vcl.store.records import Marker, Provenance, Step, step_revision

EDITED = "its method's code has been edited"


def step_states(plan: Plan, ledger: Ledger) -> dict[str, StepState]:
    step_ids = list(plan.steps)
    states = ledger.states(step_ids)
    judge = Judge(plan, ledger, states)
    reasons = {
        step_id: reason
        for step_id, marker in done_markers(states).items()
        if (reason := judge.objection(plan.steps[step_id], marker))
    }
    if reasons:
        states = ledger.states(step_ids, reasons)
    if mixed := _in_other_precision(plan, done_markers(states)):
        states = ledger.states(step_ids, reasons | mixed)
    return states | dict.fromkeys(judge.void_stops(states), StepState("missing"))


def done_markers(states: Mapping[str, StepState]) -> dict[str, Marker]:
    return {
        step_id: state.marker
        for step_id, state in states.items()
        if state.marker and state.status == "done"
    }


def common_precisions(plan: Plan, done: Mapping[str, Marker]) -> dict[str, str]:
    """By kind of step, what `auto` has meant for most of these, and so must mean for the rest."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for marker in sorted(_at_auto(plan, done), key=lambda marker: marker.finished):
        counts[marker.kind][precision_of(marker)] += 1
    return {kind: count.most_common(1)[0][0] for kind, count in counts.items()}


class Judge:
    """Holds a plan's results against its methods as they are now."""

    def __init__(self, plan: Plan, ledger: Ledger, states: Mapping[str, StepState]) -> None:
        self._plan, self._store = plan, ledger.store
        self._earlier = EarlierResults(ledger.store)
        markers = sorted(done_markers(states).values(), key=_vouched_at)
        self._newest = {plan.steps[marker.step_id].method: marker for marker in markers}
        self._kept_from = {kept.source_hash for marker in markers for kept in marker.kept}
        self._is_current = cache(self._is_current_hash)
        self._made_by: dict[str, Marker | Provenance] = {}

    def objection(self, step: Step, marker: Marker) -> str | None:
        if step.kind == "encode":
            return None  # All that it depends on is in its id.
        method = self._plan.methods.get(step.method)
        if method and method.revision != step_revision(step.id):
            return REVISED
        if marker.code is None and (fault := self._earlier.fault(step, marker)):
            return fault
        return None if self._has_current_code(step, marker) else EDITED

    def void_stops(self, states: Mapping[str, StepState]) -> Iterable[str]:
        """The trainings that a search stopped for what other code scored."""
        for step_id, state in states.items():
            if state.status == "stopped" and state.failure:
                with contextlib.suppress(DamagedFile):
                    then = Attempt(self._store, step_id, state.failure.attempt).read_provenance()
                    is_kept = then.source_hash in self._kept_from
                    misread = then.code is None and self._earlier.misread_backbone(then.step)
                    if misread or not (is_kept or self._has_current_code(then.step, then)):
                        yield step_id

    def _has_current_code(self, step: Step, made: Marker | Provenance) -> bool:
        self._made_by.setdefault(made.source_hash, made)
        return self._is_current(step.method, made.source_hash)

    def _is_current_hash(self, name: str, source_hash: str) -> bool:
        made = self._made_by[source_hash]
        if method := self._plan.methods.get(name):
            return self._earlier.has_code(made, method)
        # Without the plug-in at hand, the code of its newest result stands for the present one.
        return name not in self._newest or self._earlier.have_same_code(made, self._newest[name])


def _vouched_at(marker: Marker) -> float:
    return marker.kept[-1].time if marker.kept else marker.finished


def _in_other_precision(plan: Plan, done: Mapping[str, Marker]) -> dict[str, str]:
    common = common_precisions(plan, done)
    return {
        marker.step_id: f"it ran in {precision_of(marker)}, and its sweep in {common[marker.kind]}"
        for marker in _at_auto(plan, done)
        if precision_of(marker) != common[marker.kind]
    }


def _at_auto(plan: Plan, done: Mapping[str, Marker]) -> list[Marker]:
    """A search plans its trials one by one, and reports only its winner."""
    runs = [run for run in plan.runs if not plan.is_trial(run)]
    step_ids = dict.fromkeys(step_id for run in runs for step_id in run.step_ids if step_id in done)
    steps = (plan.steps[step_id] for step_id in step_ids)
    return [done[step.id] for step in steps if step.precision == "auto"]
