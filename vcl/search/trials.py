"""A search's records: the settings of each trial, and its scores on the way."""

from collections import defaultdict
from dataclasses import dataclass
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

    def trials(self) -> list[Trial]:
        return [Trial.from_bytes(content) for content in self._read("trial-")]

    def add(self, trial: Trial) -> None:
        """If another driver has taken this number, its trial stands."""
        self._create(f"trial-{trial.number:05}.json", trial)

    def rungs(self) -> dict[int, dict[int, float]]:
        """For each trial, its score at each epoch where it was validated."""
        scores: dict[int, dict[int, float]] = defaultdict(dict)
        for rung in map(Rung.from_bytes, self._read("rung-")):
            scores[rung.trial][rung.epoch] = rung.score
        return dict(scores)

    def add_rung(self, rung: Rung) -> None:
        self._create(f"rung-{rung.trial:05}-{rung.epoch:05}.json", rung)

    def _create(self, name: str, record: Record) -> None:
        self.store.initialise()
        self.store.files.create(f"searches/{self.search_id}/{name}", record.to_bytes())

    def _read(self, prefix: str) -> list[bytes]:
        folder, files = f"searches/{self.search_id}", self.store.files
        return files.read_many([f"{folder}/{name}" for name in files.names(folder, prefix)])
