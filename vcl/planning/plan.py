"""A resolved sweep: its cells, and the steps behind each. It is stored as it is."""

from typing import Any, Literal

from vcl.store.records import Record, Step

TIMINGS = ("train_batch_seconds", "inference_batch_seconds")
PROTOCOL_METRICS = {
    "few_shot": ("accuracy",),
    "class_incremental": ("accuracy", "forgetting", "average_incremental_accuracy"),
    "cross_dataset": ("accuracy", "backward_transfer", "forward_transfer"),
}
METRICS = (*dict.fromkeys(it for names in PROTOCOL_METRICS.values() for it in names), *TIMINGS)


class Cell(Record):
    axes: dict[str, Any]
    """The cell's place on each axis: a value, a bundle's name, or None if it lacks the key."""
    settings: dict[str, Any]
    """Dotted keys, with every default filled in. Keys that the cell lacks are absent."""


class Evaluation(Record):
    """An evaluate step, and its place in a cross-dataset matrix."""

    id: str
    dataset: str
    stage: int | None = None
    """The index of the training that it scores. None for the `prototype` reference of FWT."""


class Run(Record):
    """A cell at one seed."""

    cell: int
    """An index into `Plan.cells`."""
    seed: int
    train_ids: list[str]
    """In order. Empty for an untrained method."""
    evaluations: list[Evaluation]
    """One, except in `cross_dataset`, where the last is the last data set after the last stage."""

    @property
    def step_ids(self) -> list[str]:
        return [*self.train_ids, *(evaluation.id for evaluation in self.evaluations)]


class TableLayout(Record):
    """A sweep's `table` block. Empty lists leave the choice to the report."""

    rows: list[str] = []
    columns: list[str] = []
    metric: list[str] = []


class PublishedFigure(Record):
    """A number from a paper, which stands beside the cells whose axes or settings match."""

    when: dict[str, Any]
    """Always includes `backbone.name`, and `data.name` or `tasks.sequence`."""
    metric: str
    value: float
    source: str


Spread = Literal["uniform", "loguniform", "integer", "choice"]


class Distribution(Record):
    spread: Spread
    values: list[Any]
    """The choices, or else the two ends."""


class Search(Record):
    """A sweep's `search` block, with the settings that its trials start from."""

    space: dict[str, Distribution]
    trials: int
    sampler: Literal["random", "optuna"] = "random"
    scheduler: Literal["asha"] | None = None
    metric: str = "accuracy"
    seeds: list[int]
    """Trials run at the first, and the winner at all."""
    id: str = ""
    trained: bool = True
    base: dict[str, Any] = {}
    rules: list[tuple[dict[str, Any], dict[str, Any]]] = []


class Plan(Record):
    name: str
    """What the user called the sweep, or its stored name."""
    description: str = ""
    axes: dict[str, list[Any]]
    """Each axis with its values, in the file's order."""
    seeds: list[int]
    cells: list[Cell]
    runs: list[Run]
    steps: dict[str, Step]
    """Parents come before their children."""
    table: TableLayout = TableLayout()
    published: list[PublishedFigure] = []
    source_hashes: dict[str, str] = {}
    """For each method, a hash of its source at planning."""
    absent_datasets: list[str] = []
    """Benchmarks that are not added yet. Their steps can be counted, but not run."""
    notes: list[str] = []
    """What the user should know, such as the task sizes or classes that two data sets share."""
    search: Search | None = None
    """With a search, the cells are its trials so far, and then its winner."""
