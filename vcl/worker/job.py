"""What the driver tells a worker, and what it hears back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from vcl.methods.registry import CodeFile
from vcl.store.records import Step

if TYPE_CHECKING:
    from vcl.methods.interface import Method
    from vcl.protocols.context import StepContext
    from vcl.training.workers import Workers

Report = Callable[[float, str, float], None]
"""The share that is done, a description, and the seconds so far of filling the cache."""
REPORT_SECONDS = 1.0


def throttled(report: Report) -> Report:
    reported = -math.inf

    def now_and_then(progress: float, detail: str, caching_seconds: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_SECONDS:
            report(progress, detail, caching_seconds)
            reported = time.monotonic()

    return now_and_then


@dataclass(frozen=True)
class Allocation:
    """What a step runs on. `cpus` and `gpus` are for each worker."""

    workers: int = 1
    cpus: int = 1
    gpus: float = 0.0
    accelerator: str | None = None
    avoided_nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Commit:
    """The checkout that launched the run. Workers may have the package without its history."""

    hash: str | None = None
    dirty: bool | None = None


@dataclass(frozen=True)
class RunContext:
    """What all steps of one command share."""

    data_store: str
    results_store: str
    """The same store, except in a smoke or debug run."""
    code: tuple[CodeFile, ...] = ()
    commit: Commit = field(default_factory=Commit)
    smoke: bool = False


AfterEpoch = Callable[["StepContext[Any]", "Method[Any]", "Workers", int], None]
"""Called by every worker of a training, with the epochs so far. It may raise `StepStopped`."""


@dataclass(frozen=True)
class Job:
    """One attempt at a step."""

    run: RunContext
    step: Step
    attempt: str
    generation: int = 0
    allocation: Allocation = field(default_factory=Allocation)
    after_epoch: AfterEpoch | None = None
    stands_in_for: tuple[str, ...] = ()
    """As in the marker."""


@dataclass(frozen=True)
class NodeFault:
    lacks: str
    """`GPU`, `STORE`, or the `weights` of the step."""
    node: str = ""
    """Ray's id."""


GPU, STORE = "a working GPU", "the store"


@dataclass(frozen=True)
class StepResult:
    status: Literal["done", "failed", "interrupted", "stopped", "cancelled", "skipped"]
    """An `interrupted` step is tried again: it lost its worker or its storage.

    A `skipped` one never started, because its parent did not finish.
    """
    cause: str = ""
    bad_input: bool = False
    """The user's input is at fault, as with weights that do not load."""
    node_fault: NodeFault | None = None
    """The step failed only because of where it ran. Uncertain if it is `interrupted`."""
    caching_seconds: float = field(default=0.0, compare=False)
    """What a finished step spent on filling its node's cache, for the forecast."""


PAUSED = StepResult("interrupted", "it was asked to stop.")
WORKER_LOST = StepResult("interrupted", "a worker died or its node was lost.")
OUT_OF_MEMORY = StepResult("interrupted", "it ran out of memory, so it now recomputes activations.")
