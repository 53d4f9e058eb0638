"""What planning and reports know of a protocol, without loading torch."""

import dataclasses
import importlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

import numpy as np
import polars as pl

from vcl.config.section import DefinesTest, Section, marked_keys
from vcl.config.settings import SECTION_NAMES, Settings
from vcl.data.catalog import Dataset
from vcl.data.pools import Pool
from vcl.protocols.bootstrap import Replicates, VideoBootstrap
from vcl.protocols.metric import Metric
from vcl.protocols.predictions import Predictions
from vcl.store.attempt import Table
from vcl.store.records import Evaluation, Marker, Step

if TYPE_CHECKING:
    from vcl.protocols.classifier import Predictor
    from vcl.protocols.context import Runner

S = TypeVar("S", bound=Settings[Any])
SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}


class RunPlanner(Protocol):
    """Collects the steps of one cell at one seed. `reads` is the data that enters a step's id."""

    seed: int
    trained: bool
    """False if the method has no train step."""

    def dataset(self, name: str) -> Dataset: ...

    def variant(self, changes: Mapping[str, Any]) -> Any:
        """The cell's settings with these changed, under the sweep's rules for the new values."""

    def train(
        self, settings: Settings[Any], pool: Pool, reads: Mapping[str, Any], parent: str | None
    ) -> str: ...

    def evaluate(
        self,
        settings: Settings[Any],
        pool: Pool,
        reads: Mapping[str, Any],
        parent: str | None,
        *,
        stage: int | None = None,
        with_inputs: bool = False,
    ) -> None:
        """`with_inputs` hands on what the method read for its training."""

    def note(self, text: str) -> None:
        """Tell the user, once for the whole sweep."""


@dataclass(frozen=True)
class FinishedRun:
    """A cell at one seed. The three sequences have an item for each evaluation."""

    settings: Mapping[str, Any]
    evaluations: Sequence[Evaluation]
    steps: Sequence[Step]
    markers: Sequence[Marker]


class StoredEvaluation(Protocol):
    """A finished evaluation's files."""

    step: Step
    has_scores: bool
    """The first release kept none."""

    def table(self, name: Table) -> pl.DataFrame: ...

    def bootstrap(self, videos: pl.DataFrame) -> VideoBootstrap:
        """Over these rows, which have `video` and `class`."""


@dataclass(frozen=True)
class Outcomes:
    """A run's accuracies for each episode or video: what one seed's interval rests on."""

    identity: Hashable
    """Equal for two runs only if their episodes or videos pair up."""
    strata: Iterable[Any]
    """Independent parts that add up to the run, each as a `Formula` takes them."""


@dataclass(frozen=True)
class AccuracyMatrix:
    """The accuracy after each stage of training (rows) on each test set (columns), or NaN."""

    values: np.ndarray
    rows: list[str]
    columns: list[str]
    row_title: str
    column_title: str
    mean_title: str
    """What the mean of a row is."""


class ProtocolSpec(ABC, Generic[S]):
    name: str
    method_kind: str
    """It runs the methods that have this for `MethodSpec.protocol`."""
    settings: type[S]
    unused_keys: tuple[str, ...] = ()
    """Settings that other protocols have, and this one does not."""
    metrics: tuple[Metric, ...]
    outcome_table: Table
    """The table of an evaluation that has a row for each outcome. Its name is their unit."""
    searchable = True
    prunable = False
    """Whether a search may stop a training early. The runner then needs `validate`."""
    continual = False
    """Whether it has an `accuracy_matrix`."""
    needs_examples = False
    """Whether a model is given its classes, by example, each time that it is used."""

    @abstractmethod
    def plan(self, run: RunPlanner, settings: S) -> None:
        """Check the settings against the data, and add the steps."""

    @abstractmethod
    def outcomes(self, run: FinishedRun, tables: Sequence[pl.DataFrame]) -> Outcomes | None:
        """From each evaluation's `outcome_table`. None if they give no interval."""

    def run_metrics(self, run: FinishedRun) -> dict[str, float]:
        return run.markers[-1].metrics

    def run_replicates(
        self, run: FinishedRun, evaluations: Sequence[dict[str, Replicates]]
    ) -> dict[str, Replicates]:
        """As `run_metrics`, for the bootstrap over test videos."""
        return evaluations[-1]

    def old_replicates(self, evaluation: StoredEvaluation) -> dict[str, Replicates]:
        """The best that the files allow, for a marker that has none."""
        return {}

    def final_evaluations(self, run: FinishedRun) -> list[int]:
        """The places of those that score the finished model."""
        return [len(run.evaluations) - 1]

    def predictions(self, evaluation: StoredEvaluation) -> Predictions | None:
        return None

    def accuracy_matrix(self, run: FinishedRun, tables: Sequence[pl.DataFrame]) -> AccuracyMatrix:
        raise NotImplementedError

    def learned_tasks(self, step: Step, dataset: Dataset) -> list[list[str]]:
        """The classes of each task that the step shows its method, in order, for an export."""
        raise NotImplementedError

    def measure(self, accuracies: Any) -> dict[str, Any]:
        """Each metric that these accuracies suffice for."""
        values = {metric.name: metric.formula(accuracies) for metric in self.metrics}
        return {name: value for name, value in values.items() if value is not None}

    @cached_property
    def sections(self) -> dict[str, type[Section]]:
        """All but the method's."""
        types: dict[str, Any] = {it.name: it.type for it in dataclasses.fields(self.settings)}
        return {name: types[name] for name in SECTION_NAMES if name != "method"}

    @cached_property
    def test_keys(self) -> list[str]:
        return ["protocol", *marked_keys(self.sections, DefinesTest)]

    @property
    def runner(self) -> "Runner":
        """The `run.py` beside the spec, which loads torch."""
        return cast("Runner", self._beside("run"))

    @property
    def predictor(self) -> "Predictor":
        """The `predict.py` beside the spec, which loads torch."""
        return cast("Predictor", self._beside("predict"))

    def _beside(self, module: str) -> object:
        package = type(self).__module__.rpartition(".")[0]
        return importlib.import_module(f"{package}.{module}")
