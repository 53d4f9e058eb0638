"""A search's records: the settings of each trial, and its scores on the way."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, TypeVar

from vcl.store import paths
from vcl.store.records import CodeVersion, Record
from vcl.store.store import Store

R = TypeVar("R", bound=Record)


class Trial(Record):
    number: int
    values: dict[str, Any]


class Rung(Record):
    """A trial's validation score after some epochs."""

    trial: int
    epoch: int
    score: float
    code: str = ""


@dataclass(frozen=True)
class TrialLog:
    store: Store
    search_id: str
    code: str = CodeVersion().digest
    """The digest of the method's code. Scores from other code are not held against its own."""
    known: dict[str, bytes] = field(default_factory=dict)
    """The records read so far, by path. They never change, so none is read twice."""

    def trials(self) -> list[Trial]:
        trials = self._read(paths.TRIAL_PREFIX, Trial)
        for number, trial in enumerate(trials):
            if trial.number != number:
                raise self.store.damaged(paths.trial(self.search_id, number), "is missing")
        return trials

    def add(self, trial: Trial) -> Trial:
        """Returns the trial that stands, which is another driver's if it took this number first."""
        return Trial.from_bytes(self._create(paths.trial(self.search_id, trial.number), trial))

    def rungs(self) -> dict[int, dict[int, float]]:
        """For each trial, its score at each epoch where it was validated."""
        scores: dict[int, dict[int, float]] = defaultdict(dict)
        for rung in self._read(paths.RUNG_PREFIX, Rung):
            if rung.code == self.code:
                scores[rung.trial][rung.epoch] = rung.score
        return dict(scores)

    def add_rung(self, rung: Rung) -> None:
        path = paths.rung(self.search_id, rung.trial, rung.epoch, self.code)
        self._create(path, rung.model_copy(update={"code": self.code}))

    def _create(self, path: str, record: Record) -> bytes:
        files = self.store.files
        self.store.initialise()
        return record.to_bytes() if files.create(path, record.to_bytes()) else files.read(path)

    def _read(self, prefix: str, kind: type[R]) -> list[R]:
        files = self.store.files
        found = files.paths(paths.search_folder(self.search_id), prefix, paths.SEARCH_RECORD_NAME)
        new = [path for path in found if path not in self.known]
        self.known.update(zip(new, files.read_many(new), strict=True))
        return [self.store.parse(path, self.known[path], kind.from_bytes) for path in found]
