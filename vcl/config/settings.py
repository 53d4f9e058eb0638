"""Every setting of a cell but the method's own."""

from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from vcl.config.section import MayBeFile, NotInId, Only, OptIn, Protocol, Section

EPISODIC = Only(("few_shot", "cross_dataset"))
INCREMENTAL = Only(("class_incremental",))
CROSS_DATASET = Only(("cross_dataset",))

MAX_FRAMES = 256
MAX_SIZE = 2048


class DataSettings(Section):
    name: Annotated[str, NotInId()] = "shapes"
    """A data set in the store, a benchmark, or `shapes`. `NAME@1` pins a version."""
    frames: Annotated[int, Field(ge=1, le=MAX_FRAMES)] = 8
    """Frames taken from each video."""
    size: Annotated[int, Field(ge=8, le=MAX_SIZE)] = 224
    """Side of a frame in pixels. The default is the backbone's own."""
    resize: Literal["crop", "squash"] = "crop"
    """`crop` scales the short side and cuts a square. `squash` scales both sides."""
    validation_fraction: Annotated[float, Field(ge=0, lt=1), INCREMENTAL] = 0.0
    """Share of the training videos held out for `eval.split: val`, by source group."""


class BackboneSettings(Section):
    name: str = "clip-vit-b16"
    """`clip-vit-b16`, `clip-vit-b32`, `dinov2-small`, `tiny`, or any open_clip ViT."""
    weights: Annotated[str | None, MayBeFile(), NotInId()] = None
    """An open_clip tag, a path or a URL. A file counts by its content."""


class TaskSettings(Section):
    base_classes: Annotated[NonNegativeInt, INCREMENTAL] = 0
    """Classes in the base task. With none, the first task takes the remainder."""
    count: Annotated[PositiveInt, INCREMENTAL] = 10
    """Tasks after the base task."""
    order: Annotated[Literal["seeded", "dataset", "tcd"], INCREMENTAL] = "seeded"
    """Class order: shuffled by the seed, the data set's own lists, or TCD's for seeds 0 to 2."""
    sequence: Annotated[list[str], CROSS_DATASET] = Field(default_factory=list)
    """Data sets to train on, in order."""
    held_out: Annotated[list[str], CROSS_DATASET] = Field(default_factory=list)
    """Data sets that are only evaluated."""


class TrainSettings(Section):
    epochs: PositiveInt = 10
    """Epochs in all, or for each task in class-incremental learning."""
    episodes: Annotated[PositiveInt, EPISODIC] = 2000
    """Episodes in an epoch."""
    ways: Annotated[int, Field(ge=2), EPISODIC] = 5
    """Classes in an episode."""
    shots: Annotated[PositiveInt, EPISODIC] = 1
    """Support videos of each class."""
    queries: Annotated[PositiveInt, EPISODIC] = 5
    """Query videos of each class."""
    batch_size: PositiveInt = 16
    """Episodes or videos in an update, over all workers."""
    micro_batch: PositiveInt = 1
    """Episodes or videos in one forward pass."""
    lr: PositiveFloat = 1e-4
    """Peak learning rate."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` is fp32 on a CPU, and on a GPU bf16, or fp16 where that is all it has."""
    crop: Literal["random", "center"] = "random"
    """Where a training clip is cut. `data.resize: squash` leaves nothing to cut."""
    frame_sampling: Literal["center", "random"] = "center"
    """Which frame of each segment a training clip takes."""
    flip: bool = False
    """Mirror half of the training clips. Refused where direction is the label."""


class EvalSettings(Section):
    split: Literal["train", "val", "test"] = "test"
    """The classes (few-shot) or videos (class-incremental) to score."""
    episodes: Annotated[PositiveInt, EPISODIC] = 10_000
    """Episodes to score."""
    ways: Annotated[int, Field(ge=2), EPISODIC] = 5
    """Classes in an episode. The default is `train.ways`."""
    shots: Annotated[PositiveInt, EPISODIC] = 1
    """Support videos of each class. The default is `train.shots`."""
    queries: Annotated[PositiveInt, EPISODIC] = 1
    """Query videos of each class."""
    scoring: Annotated[Literal["visual", "text", "fused"], OptIn()] = "visual"
    """Match a query to the supports, to the class names, or to both."""
    prompt_samples: Annotated[PositiveInt, OptIn()] = 1
    """Prompts sampled for each test video."""
    batch_size: Annotated[PositiveInt, NotInId()] = 16
    """Videos in one forward pass."""
    save_features: bool = False
    """Keep the test videos' features, for a t-SNE plot."""
    timing: bool = False
    """Also measure seconds per training batch and per inference batch, with no caches."""


class ResourceSettings(Section):
    workers: PositiveInt = 1
    """Data-parallel workers in a training."""
    gpus: NonNegativeFloat | None = None
    """GPUs for each worker, 1 at most. The default is 1 where there are any."""
    cpus: PositiveInt | None = None
    """CPUs for each worker. The default fits the machine or the cluster's node types."""
    accelerator: str | None = None
    """Ray's name for the GPU to use, such as `A10G`."""
    zero_stage: Literal[0, 1, 2] = 0
    """DeepSpeed's ZeRO stage."""
    activation_checkpointing: bool = False
    """Recompute the backbone's activations in the backward pass, to save memory."""
    checkpoint_seconds: NonNegativeFloat = 300.0
    """Time between checkpoints, besides those at each epoch and task."""


class MethodSettings(Section):
    """The base of a method's own settings."""

    name: str
    """The method."""


M = TypeVar("M", bound=MethodSettings, covariant=True)


@dataclass(frozen=True)
class Settings(Generic[M]):
    """All settings of one cell, validated and with every default filled in."""

    protocol: Protocol
    data: DataSettings
    backbone: BackboneSettings
    method: M
    tasks: TaskSettings
    train: TrainSettings
    eval: EvalSettings
    resources: ResourceSettings


SECTIONS: dict[str, type[Section]] = {
    "data": DataSettings,
    "backbone": BackboneSettings,
    "tasks": TaskSettings,
    "train": TrainSettings,
    "eval": EvalSettings,
    "resources": ResourceSettings,
}
