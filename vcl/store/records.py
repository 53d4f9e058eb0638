"""The small JSON records that a store keeps about steps."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from vcl.credentials import set_aside

STEP_ID = r"\w+-r\d+"
ATTEMPT_NAME = r"\d+T\d+-\w+"
StepKind = Literal["train", "evaluate"]


class Record(BaseModel):
    """Fields that a later release adds are ignored."""

    model_config = ConfigDict(
        frozen=True, extra="ignore", ser_json_inf_nan="constants", use_attribute_docstrings=True
    )

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls.model_validate_json(set_aside(content.decode(), stored=True))


class Step(Record):
    """One training or evaluation: all that a worker needs to run it."""

    id: str
    """`KEY-rN`: a hash of all that can change the result, then the method's revision."""
    kind: StepKind
    seed: int
    settings: dict[str, Any]
    """Dotted keys, with every default filled in."""
    dataset: str
    """The data set at its exact version, as `NAME@1`."""
    weights: str
    """What identifies the backbone's weights: a hub name, or a hash of the file."""
    data_hash: str
    """A hash of the manifest rows that the step reads."""
    parent: str | None = None
    """The training that the step starts from."""
    inputs: dict[str, Any] = {}
    """What the method read while planning, such as P2A's negatives."""

    @property
    def method(self) -> str:
        return self.settings["method.name"]

    @property
    def timed(self) -> bool:
        return self.kind == "evaluate" and self.settings["eval.timing"]


class Evaluation(Record):
    """An evaluate step's place in its run."""

    id: str
    dataset: str
    stage: int | None = None
    """In a chain of trainings, the index of the one that it scores."""


def step_key(step_id: str) -> str:
    """What all revisions of a step share."""
    return step_id.rpartition("-r")[0]


class Provenance(Record):
    """Written as an attempt starts."""

    step: Step
    attempt: str
    generation: int
    """How many times the step had finished before."""
    parent_attempt: str | None
    started: float
    commit: str | None
    dirty: bool | None
    source_hash: str
    """A hash of the method's source."""
    sources: list[str] = []
    """A plug-in's files, as paths in the store."""
    versions: dict[str, str]
    hardware: str
    """The model of the GPU, or else of the CPU."""
    host: str
    workers: int
    gpus: float
    cpus: int


class Usage(Record):
    """One attempt's, on its first worker."""

    clips_per_second: float
    data_wait: float
    """The share of its time in which the step waited for clips or cached features."""
    peak_memory_gb: float
    """In GiB: what torch reserved on the GPU, or else the process's memory."""

    @property
    def description(self) -> str:
        return (
            f"{self.clips_per_second:,.1f} clips/s, {self.data_wait:.0%} of the time waiting for "
            f"data, {self.peak_memory_gb:.1f} GiB at peak"
        )


class Marker(Record):
    """Created exclusively and last: it names the attempt that counts."""

    step_id: str
    kind: StepKind
    attempt: str
    generation: int = 0
    parent: str | None = None
    parent_attempt: str | None = None
    stands_in_for: list[str] = []
    """Pruned attempts at the same training. What was computed from them still counts."""
    metrics: dict[str, float] = {}
    """An evaluation's summary."""
    episode_error: float | None = None
    """The standard error of a few-shot accuracy, which spares a table the reading of episodes."""
    replicates: dict[str, str] = {}
    """Each metric's bootstrap over test videos, packed. The first release wrote none."""
    replicates_from: str = ""
    """A digest of how they were drawn, and from which source groups. They count while it holds."""
    freedom: float | None = None
    """The degrees of freedom of that bootstrap."""
    weights: list[str] = []
    """A training's states, one for each task, as paths in the store."""
    checksums: dict[str, str] = {}
    """The SHA-256 of its weights and tables, by path. The first release wrote none."""
    finished: float = 0.0
    seconds: float = 0.0
    """Wall time, with that of earlier attempts up to the checkpoint that was resumed."""
    restarts: int = 0
    usage: Usage | None = None
    commit: str | None = None
    dirty: bool | None = None
    source_hash: str = ""
    hardware: str = ""
    workers: int = 1
    gpus: float = 0.0
    """For each worker, like `cpus`."""
    cpus: int = 1

    @property
    def attempts(self) -> list[str]:
        """Those whose dependent results count."""
        return [*self.stands_in_for, self.attempt]


class Failure(Record):
    """An attempt ended early: by an error, or because a search stopped it."""

    step_id: str
    attempt: str
    status: Literal["failed", "stopped"] = "failed"
    cause: str
    """One line that says what happened and what to do."""
    traceback: str = ""


class Heartbeat(Record):
    """Rewritten while an attempt lives, and deleted when it ends."""

    step_id: str
    attempt: str
    time: float
    progress: float = 0.0
    """From 0 to 1."""
    detail: str = ""
    advanced: float | None = None
    """When the step last made progress. The heartbeat goes on even if it hangs."""
    usage: Usage | None = None
