"""What a method is to the protocol that drives it.

A method is a torch module. All that it learns or remembers lives in its parameters and buffers,
so a checkpoint can restore it at any update. Torch is seeded before every call into it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from vcl.backbones.backbone import Backbone
from vcl.config.settings import MethodSettings, Settings
from vcl.data.views import View
from vcl.features.kinds import Kind

M = TypeVar("M", bound=MethodSettings)


class Clips(Protocol):
    """Some videos, without their labels. Nothing is decoded until it is asked for."""

    def __len__(self) -> int: ...

    @property
    def keys(self) -> Sequence[str]:
        """A hash of each video's content, to key randomness by."""

    def pixels(self, view: View) -> Tensor:
        """uint8 on the method's device: (videos, frames, size, size, 3)."""

    def features(self, kind: Kind, view: View) -> Tensor:
        """The frozen backbone's `clip`, `frames`, `flow` or `changes`: see `ClipFeatures`.

        They come from the store where it has them, as for a method whose spec lists `features`.
        """

    def tokens(self, block: int, view: View) -> Tensor:
        """(videos, frames, tokens, width), as they enter a block of a ViT. Cached on the node."""

    def frozen(self, name: str, view: View, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """`compute(self.pixels(view))` without gradients, cached on the node for each video.

        `compute` may use the frozen backbone, and nothing that trains or is random. Steps share
        what has the same `name`, if they have the same source and method settings.
        """


@dataclass(frozen=True)
class Batch:
    """A micro-batch of labelled videos."""

    clips: Clips
    labels: Tensor
    """Indices into `Context.classes`."""
    indices: Tensor
    """The videos' places in the training set: what to keep in order to replay them."""
    epoch: int = 0
    sources: Sequence[str] = ()
    """In class-incremental learning, the longer video that each was cut from, or else its key."""


@dataclass(frozen=True)
class Episodes:
    """A micro-batch of few-shot episodes."""

    clips: Clips
    """In the order (episode, way, video), where each way has its supports and then its queries."""
    classes: Tensor
    """(episodes, ways): indices into `Context.classes`."""
    shots: int
    queries: int
    epoch: int
    listed_classes: Sequence[int]
    """`classes.flatten().tolist()`, which would wait for a GPU."""

    def split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Supports (episodes, ways, shots, …) and queries (episodes, ways × queries, …)."""
        by_way = features.unflatten(0, (*self.classes.shape, self.shots + self.queries))
        return by_way[:, :, : self.shots], by_way[:, :, self.shots :].flatten(1, 2)

    @property
    def targets(self) -> Tensor:
        """(episodes, ways × queries): the way of each query."""
        episodes, ways = self.classes.shape
        way = torch.arange(ways, device=self.classes.device)
        return way.repeat_interleave(self.queries).expand(episodes, -1)


@dataclass(frozen=True)
class Task:
    """What is being learned. Few-shot training is a single task."""

    index: int
    classes: range
    """Indices into `Context.classes`. Classes below `classes.stop` have been seen."""
    videos: int
    batches: Callable[..., Iterator[Batch]]
    """One pass over the task's training videos, in a fixed order and without augmentation.

    It may be given the size of a batch.
    """


@dataclass(frozen=True)
class Optimization:
    """Some parameters, and how they are updated."""

    parameters: Sequence[nn.Parameter]
    optimizer: Callable[[Sequence[nn.Parameter]], torch.optim.Optimizer]
    schedule: Callable[[int, int], float] = lambda update, updates: 1.0
    """The factor on the learning rate at an update, counted from 0, of the stage's updates."""


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A stretch of training, with an engine of its own over just these parameters."""

    name: str
    optimizations: Sequence[Optimization]
    loss: Callable[[Any], Tensor]
    """The mean loss of a micro-batch: `Episodes`, a `Batch`, or None in a stage of `updates`."""
    epochs: int = 0
    updates: int = 0
    """In place of `epochs`: this many updates that read no video, of one micro-batch each."""
    replay: Sequence[int] = ()
    """`Batch.indices` of earlier videos to mix into each epoch."""
    prepare: Callable[[], None] = lambda: None
    """Called once, without gradients, before the first update."""
    clip_norm: float = 0.0
    """The limit on the gradient's norm. 0 leaves it alone."""
    ignores: Sequence[str] = ()
    """Method settings that cannot affect the stage, even through earlier ones.

    Trainings that differ only in these share it, so it must change nothing but its parameters.
    """


@dataclass(frozen=True)
class Context(Generic[M]):
    settings: Settings[M]
    backbone: Backbone
    """Frozen, and shared with other steps: copy any part that is to be trained."""
    classes: Sequence[str] = ()
    """Readable names of the training classes, in the order they are learned.

    Empty when a few-shot method is evaluated, so its state must not depend on their number.
    """
    task_sizes: Sequence[int] = ()
    """Classes in each class-incremental task."""
    seed: int = 0
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """What `MethodSpec.inputs` read. It may be empty outside training."""


class StateMismatch(ValueError):
    """A saved state has other tensors than the method."""


class Method(nn.Module, Generic[M], ABC):
    test_only: Sequence[str] = ()
    """In a variant: the overrides that the shipped method's training is meant to ignore."""

    def __init__(self, context: Context[M]) -> None:
        super().__init__()
        self.context = context
        self.settings = context.settings.method
        self.backbone = context.backbone
        self.view = View.of(context.settings.data)
        self.scalars: dict[str, Tensor] = {}

    def views(self) -> Sequence[View]:
        """The views of a video that the method reads, which `eval.timing` loads beforehand."""
        return [self.view]

    def begin_task(self, task: Task) -> None:
        """Called once, without gradients, before a task's stages."""

    def stages(self, task: Task) -> Sequence[Stage]:
        """The task's stages. It changes nothing, because a resumed run calls it again."""
        return []

    def end_task(self, task: Task) -> None:
        """Called once, without gradients, after a task's stages."""

    def _skipped_in_training(self) -> set[str]:
        """The methods of the interface that a shipped method's training cannot go through."""
        return set()

    def log(self, **scalars: Tensor) -> None:
        """Add values to the training curves, from within a loss."""
        self.scalars.update({name: value.detach() for name, value in scalars.items()})

    def state(self) -> dict[str, Tensor]:
        """All but the frozen backbone."""
        entries = self.state_dict().items()
        return {name: value for name, value in entries if not name.startswith("backbone.")}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        if differing := state.keys() ^ self.state().keys():
            raise StateMismatch(f"The saved state does not fit the method: {sorted(differing)[:5]}")
        for name, buffer in list(self.named_buffers()):
            # Memories grow from task to task.
            if name in state and state[name].shape != buffer.shape:
                owner, _, attribute = name.rpartition(".")
                setattr(self.get_submodule(owner), attribute, buffer.new_empty(state[name].shape))
        self.load_state_dict(state, strict=False)


class FewShotMethod(Method[M]):
    """Evaluation is split so that each clip and each distinct support set is computed once."""

    @abstractmethod
    def encode(self, clips: Clips) -> Tensor:
        """(videos, …) features. Evaluations of one training share them, so ignore `eval.*`."""

    @abstractmethod
    def prototypes(self, supports: Tensor, names: Sequence[str]) -> Tensor:
        """(sets, …) from the features (sets, shots, …) of support sets and their class names."""

    def queries(self, features: Tensor) -> Tensor:
        """(videos, …): what `score` needs of each video as a query."""
        return features

    @abstractmethod
    def score(self, queries: Tensor, prototypes: Tensor) -> Tensor:
        """(episodes, queries, ways) from (episodes, queries, …) and (episodes, ways, …)."""


@dataclass(frozen=True)
class Prediction:
    scores: Tensor
    """(videos, classes seen so far); the highest wins."""
    features: Tensor
    """(videos, width): what was classified."""
    picked_tasks: Tensor | None = None
    """(videos,): whose prompt each video got, if every task has one. It gives `prompt_accuracy`."""


class IncrementalMethod(Method[M]):
    @abstractmethod
    def predict(self, clips: Clips, seen: int) -> Prediction:
        """Classify among the first `seen` classes. No video may affect another's scores."""
