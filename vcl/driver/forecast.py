"""How long a run still needs, from its own steps so far and from its sweeps' earlier ones."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from vcl.driver.paces import Paces, Workload
from vcl.driver.queue import QueuedStep
from vcl.durations import describe_time_left

_TELLING_PROGRESS = 0.02
"""Less than this share of a step says little about the rest."""
_EVALUATION_EPOCHS = 0.5
"""What one is taken to last until it is timed: a pass over the videos, with no backward half."""


class TimeLeft(NamedTuple):
    seconds: float
    is_whole: bool
    """Otherwise it leaves out the steps that are like none so far, and is a lower bound."""

    def __str__(self) -> str:
        return f"{describe_time_left(self.seconds, not self.is_whole)} left"


@dataclass
class _Running:
    item: QueuedStep
    began: float
    is_cold: bool
    """Whether its worker had yet to start, which later steps need not wait for."""
    first: tuple[float, float] | None = None
    """The time and progress of its first report. It may have been resumed."""
    last: tuple[float, float] = (0.0, 0.0)
    caching: tuple[float, float] = (0.0, 0.0)
    """The seconds that it had spent filling the cache, by those two reports."""

    @property
    def gained(self) -> float:
        return self.last[1] - self.first[1] if self.first else 0.0

    @property
    def caching_in_all(self) -> float:
        """Its seconds of filling the cache, if that goes on as so far."""
        before, so_far = self.caching
        return before * (not self.is_cold) + (so_far - before) / max(self.gained, _TELLING_PROGRESS)

    @property
    def began_midway(self) -> bool:
        """Whether the time before its first report may stand for no work, or for another's.

        An evaluation never resumes, and may do most of its work before it reports any.
        """
        return self.is_cold or self.item.step.kind == "train"

    def ends_if(self, whole: float) -> float:
        """When, if all of it takes so many seconds."""
        if self.first and self.began_midway:
            return self.first[0] + (1 - self.first[1]) * whole
        return self.began + whole

    def at_own_pace(self) -> tuple[float, float] | None:
        """The seconds that all of it takes, and when it ends."""
        if not self.first or self.gained <= 0:
            return None
        (start, before), (now, progress) = self.first, self.last
        whole = (now - start) / self.gained
        preparing = 0.0 if self.is_cold else max(0.0, start - self.began - before * whole)
        return preparing + whole, now + (1 - progress) * whole

    def rest(self, now: float, if_cached: float) -> float:
        """Progress is seldom even, so its own pace counts for more the further it has come."""
        by_others, pace = self.ends_if(if_cached + self.caching_in_all) - now, self.at_own_pace()
        if not pace or self.gained < _TELLING_PROGRESS:
            return max(by_others, 0.0)
        own, progress = max(pace[1] - now, 0.0), self.last[1]
        return own if by_others <= 0 else progress * own + (1 - progress) * by_others


class Forecast:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._ended = clock, Paces()
        self._workloads: dict[str, Workload] = {}
        self._running: dict[str, _Running] = {}
        self._warm_workers, self._at_once = 0, 1
        self._seconds_now = self._seconds_then = 0.0
        """Of steps that the store had a time for, which may be from other hardware."""

    def started(self, item: QueuedStep) -> None:
        busy = sum(not running.is_cold for running in self._running.values())
        self._running[item.step.id] = _Running(item, self._clock(), busy >= self._warm_workers)

    def advanced(self, item: QueuedStep, progress: float, caching_seconds: float = 0.0) -> None:
        if running := self._running.get(item.step.id):
            before = running.caching[0] if running.first else caching_seconds
            running.caching = before, caching_seconds
            running.last = self._clock(), progress
            running.first = running.first or running.last

    def ended(self, item: QueuedStep, done: bool, caching_seconds: float = 0.0) -> None:
        running = self._running.pop(item.step.id, None)
        if not (running and done):
            return
        self._warm_workers += running.is_cold
        now = self._clock()
        seconds = now - running.began
        if running.first and running.first[1] < 1:
            running.last = now, 1.0
            if running.began_midway:
                seconds, _ = running.at_own_pace() or (seconds, now)
        elif running.is_cold:
            return
        self._ended.add(self._workload(item), seconds, caching_seconds)
        if item.earlier_seconds:
            self._seconds_now += seconds
            self._seconds_then += item.earlier_seconds

    def time_left(self, unfinished: Iterable[QueuedStep], elsewhere: int = 0) -> TimeLeft:
        """`unfinished` includes those that are running, here and `elsewhere`."""
        under_way = self._paces_under_way(now := self._clock())
        total = longest = 0.0
        steps = 0
        chains: dict[str | None, float] = {}
        """By timed step: its seconds, and those of the trainings that it waits for."""
        for item in unfinished:
            steps += 1
            if (seconds := self._expect(item, under_way)) is None:
                continue
            if running := self._running.get(item.step.id):
                seconds = running.rest(now, seconds)
            total, longest = total + seconds, max(longest, seconds)
            chains[item.step.id] = chains.get(item.step.parent, 0.0) + seconds
        # Between two steps, a worker has none for a moment.
        self._at_once = max(1, min(max(self._at_once, len(self._running) + elsewhere), steps))
        spread = total / self._at_once
        # The last chain leaves slots idle, but speeds up if they shared its cores or its GPU.
        with_tail = (spread + max([spread, *chains.values()])) / 2
        return TimeLeft(max(longest, with_tail), is_whole=len(chains) == steps)

    def _paces_under_way(self, now: float) -> Paces:
        paces = Paces()
        for running in self._running.values():
            if running.gained >= _TELLING_PROGRESS and (pace := running.at_own_pace()):
                (whole, end), workload = pace, self._workload(running.item)
                if guess := self._by_training(workload, paces):
                    whole += running.rest(now, guess) - max(end - now, 0.0)
                paces.add(workload, whole, running.caching_in_all)
        return paces

    def _expect(self, item: QueuedStep, under_way: Paces) -> float | None:
        """The whole step's seconds. Steps of another method, data set or backbone tell nothing."""
        equal, family = self._ended.expect(workload := self._workload(item))
        if equal is not None:
            return equal
        if item.earlier_seconds:
            ratio = self._seconds_now / self._seconds_then if self._seconds_then else 1.0
            return item.earlier_seconds * ratio
        for alike in family, *under_way.expect(workload):
            if alike is not None:
                return alike
        return self._by_training(workload, under_way)

    def _by_training(self, workload: Workload, under_way: Paces) -> float | None:
        if workload.kind != "evaluate":
            return None
        epoch = replace(workload, kind="train", settings="", units=_EVALUATION_EPOCHS)
        return self._ended.expect(epoch)[1] or under_way.expect(epoch)[1]

    def _workload(self, item: QueuedStep) -> Workload:
        if item.step.id not in self._workloads:
            self._workloads[item.step.id] = Workload.of(item.step)
        return self._workloads[item.step.id]
