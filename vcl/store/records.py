"""The small JSON records that a store keeps about steps."""

import hashlib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from vcl.config.secrets import set_aside
from vcl.store import paths

StepKind = Literal["encode", "train", "evaluate"]
Redo = Literal["train", "evaluate"]


class Record(BaseModel):
    """Fields that a later release adds are ignored."""

    model_config = ConfigDict(frozen=True, extra="ignore", ser_json_inf_nan="constants")

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls.model_validate_json(set_aside(content.decode(), stored=True))


class Step(Record):
    """One training, evaluation or shard of features: all that a worker needs to run it."""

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
    fold: int | None = None
    """In cross-validation, the fold that it leaves out of training and scores."""
    inputs: dict[str, Any] = {}
    """What the method read while planning, such as P2A's negatives. A shard's videos."""
    auto_precision: str | None = None
    """What `auto` has meant for the rest of its sweep, and so must mean for it."""

    @property
    def precision_key(self) -> str:
        return "train.precision" if self.kind == "train" else "eval.precision"

    @property
    def precision(self) -> str:
        """As the sweep has it. The first release evaluated in fp32."""
        return self.settings.get(self.precision_key, "fp32")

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


def step_revision(step_id: str) -> int:
    return int(step_id.rpartition("-r")[2])


class CodeVersion(Record):
    """How a method's code differs from vcl as released. Comments and layout do not count."""

    own: list[str] = []
    """A digest of each of a plug-in's files."""
    edits: dict[str, str] = {}
    """A digest of each file of vcl that has been edited."""
    bases: dict[str, int] = {}
    """The revision of each shipped method that a plug-in builds on."""

    def predicts_as(self, other: Self) -> bool:
        """Whether weights mean the same under both. A shipped method's do in every revision."""

        def in_use(code: Self) -> dict[str, str]:
            edits = code.edits.items()
            return {name: digest for name, digest in edits if not name.startswith("training/")}

        return self.own == other.own and in_use(self) == in_use(other)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]


class Kept(Record):
    """`vcl keep` has carried a result across an edit."""

    time: float
    by: str
    source_hash: str
    """That of the code before the edit."""
    sources: list[str]
    """A plug-in's files after it, as paths in the store."""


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
    code: CodeVersion | None = None
    source_hash: str
    """The digest of `code`. In a record without one, a hash of the method's text."""
    sources: list[str] = []
    """A plug-in's files, as paths in the store."""
    precision: str | None = None
    """That of the step's arithmetic, with `auto` resolved."""
    versions: dict[str, str]
    hardware: str
    """The model of the GPU, or else of the CPU."""
    host: str
    workers: int
    gpus: float
    cpus: int

    def sources_for(self, marker: "Marker | None") -> list[str]:
        """A plug-in's files as the attempt's result now stands: those it was last kept under."""
        return marker.kept[-1].sources if marker and marker.kept else self.sources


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


class FeatureSpace(Record):
    """All that a method on stored features needs to know of their backbone."""

    width: int
    patch_width: int = 0
    aligned: bool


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
    replicates: dict[str, str] = {}
    """Each metric's bootstrap over test videos, packed. The first release wrote none."""
    replicates_from: str = ""
    """A digest of how they were drawn, and from which source groups. They count while it holds."""
    freedom: float | None = None
    """The degrees of freedom of that bootstrap."""
    weights: list[str] = []
    """A training's states, one for each task, as paths in the store."""
    space: FeatureSpace | None = None
    """A shard's."""
    checksums: dict[str, str] = {}
    """The SHA-256 of its weights and tables, by path. The first release wrote none."""
    finished: float = 0.0
    seconds: float = 0.0
    """Wall time, with that of earlier attempts up to the checkpoint that was resumed."""
    restarts: int = 0
    usage: Usage | None = None
    commit: str | None = None
    dirty: bool | None = None
    code: CodeVersion | None = None
    source_hash: str = ""
    kept: list[Kept] = []
    precision: str | None = None
    hardware: str = ""
    workers: int = 1
    gpus: float = 0.0
    """For each worker, like `cpus`."""
    cpus: int = 1

    @property
    def path(self) -> str:
        return paths.marker(self.step_id, self.generation)

    @property
    def attempts(self) -> list[str]:
        """Those whose dependent results count."""
        return [*self.stands_in_for, self.attempt]


class Outset(Record):
    """What a store held when a run was asked for. It tells what came later, without a clock."""

    cancellations: frozenset[str] = frozenset()
    ended_claims: frozenset[str] = frozenset()
    markers: frozenset[str] = frozenset()
    """Listed only for a redo, which is of these and of no later ones."""

    def had(self, marker: Marker) -> bool:
        return paths.marker_name(marker.step_id, marker.generation) in self.markers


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
