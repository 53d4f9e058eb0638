"""A search's records: the settings of each trial, and its scores on the way."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from vcl.store.records import Record
from vcl.store.store import Store


class Trial(Record):
    number: int
    values: dict[str, Any]


class Rung(Record):
    """A trial's validation score after some epochs."""

    trial: int
    epoch: int
    score: float


@dataclass(frozen=True)
class TrialLog:
    store: Store
    search_id: str
    known: dict[str, bytes] = field(default_factory=dict)
    """The records read so far, by file name. They never change, so none is read twice."""

    def trials(self) -> list[Trial]:
        return [Trial.from_bytes(content) for content in self._read("trial-")]

    def add(self, trial: Trial) -> Trial:
        """Returns the trial that stands, which is another driver's if it took this number first."""
        return Trial.from_bytes(self._create(f"trial-{trial.number:05}.json", trial))

    def rungs(self) -> dict[int, dict[int, float]]:
        """For each trial, its score at each epoch where it was validated."""
        scores: dict[int, dict[int, float]] = defaultdict(dict)
        for rung in map(Rung.from_bytes, self._read("rung-")):
            scores[rung.trial][rung.epoch] = rung.score
        return dict(scores)

    def add_rung(self, rung: Rung) -> None:
        self._create(f"rung-{rung.trial:05}-{rung.epoch:05}.json", rung)

    def _create(self, name: str, record: Record) -> bytes:
        path, files = f"searches/{self.search_id}/{name}", self.store.files
        self.store.initialise()
        return record.to_bytes() if files.create(path, record.to_bytes()) else files.read(path)

    def _read(self, prefix: str) -> list[bytes]:
        folder, files = f"searches/{self.search_id}", self.store.files
        names = files.names(folder, prefix)
        new = [name for name in names if name not in self.known]
        self.known.update(zip(new, files.read_many([f"{folder}/{it}" for it in new]), strict=True))
        return [self.known[name] for name in names]
