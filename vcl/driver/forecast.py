"""How long a run still needs, from the pace of its own steps so far."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from vcl.store.records import Step


@dataclass
class _Pace:
    """Progress is a share of one step."""

    seconds: float = 0.0
    progress: float = 0.0


class Forecast:
    def __init__(self) -> None:
        self._paces: dict[str, _Pace] = defaultdict(_Pace)
        """By kind of step."""
        self._latest: dict[str, tuple[str, float, float]] = {}
        """Each running step's kind, and the time and progress of its last report."""

    def advanced(self, step: Step, progress: float) -> None:
        """A step's first report only sets its start, since it may have been resumed."""
        now = time.monotonic()
        if step.id in self._latest:
            _, then, before = self._latest[step.id]
            self._paces[step.kind].seconds += now - then
            self._paces[step.kind].progress += progress - before
        self._latest[step.id] = step.kind, now, progress

    def ended(self, step: Step, done: bool) -> None:
        if done:
            self.advanced(step, 1.0)
        self._latest.pop(step.id, None)

    def seconds_left(self, unfinished: Counter[str], at_once: int) -> float | None:
        """None until encoding and training, if any is left, have shown their pace."""
        per_step = {
            kind: it.seconds / it.progress for kind, it in self._paces.items() if it.progress > 0
        }
        slow = [kind for kind in ("encode", "train") if unfinished[kind]]
        if not set(slow or ["evaluate"]) <= per_step.keys():
            return None
        running = [(per_step.get(kind, 0.0), done) for kind, _, done in self._latest.values()]
        work = sum(per_step.get(kind, 0.0) * count for kind, count in unfinished.items())
        work -= sum(whole * done for whole, done in running)
        return max([work / max(1, at_once), *(whole * (1 - done) for whole, done in running)])
