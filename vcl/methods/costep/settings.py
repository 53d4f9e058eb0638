"""CoSTEP's settings."""

import math
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from vcl.config.section import OnlyTakesTime
from vcl.config.settings import MAX_FRAMES, Settings
from vcl.config.sizes import BatchSize, Epochs, Size, StoredPerClass, Updates
from vcl.errors import InputError
from vcl.methods.incremental.options import TRAINING_DEFAULTS, ClassifierSettings, PromptInit
from vcl.methods.spec import MethodSpec

MAX_DIFFUSION_STEPS = 1000
DIFFUSION_SETTINGS = (
    "diffusion_steps",
    "diffusion_updates",
    "diffusion_batch_size",
    "last_step_share",
    "diffusion_lr",
    "diffusion_warmup",
    "diffusion_target",
    "noise_schedule",
    "unet_width",
    "train_samples",
)


class CoStepSettings(ClassifierSettings):
    prompt_length: Size = 6
    """Tokens in a prompt."""
    prompt_init: PromptInit = "patches"
    """Start a task's prompt from patch tokens of its videos, or from noise of their scale."""
    prompt_epochs: Epochs | None = None
    """The first of `train.epochs`, which learn the task's prompt. The default is half."""
    temporal: Literal["grid", "transformer", "none"] = "grid"
    """What sees the order of frames: the frame grid, PIVOT's transformer, or nothing."""
    grid_frames: Annotated[int, Field(ge=1, le=MAX_FRAMES)] = 25
    """Frames tiled into the grid: a square number."""
    memory_per_class: StoredPerClass = 20
    """Feature vectors kept of each class."""
    mask_logits: bool = True
    """Train the classifier on the current task's classes alone."""
    replay_classifier: bool = False
    """Replay the stored vectors through the classifier as well as the U-Net."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """SGD's momentum."""
    diffusion_steps: Annotated[int, Field(ge=1, le=MAX_DIFFUSION_STEPS), OnlyTakesTime()] = 50
    """Steps from noise to a prompt."""
    diffusion_updates: Updates = 800
    """Extra updates of the U-Net in each task, on feature vectors alone."""
    diffusion_batch_size: BatchSize = 50
    """Feature vectors in each of those updates."""
    last_step_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of them that start from the noisiest step, where only the video tells the task."""
    diffusion_lr: PositiveFloat = 1e-3
    """The U-Net's peak learning rate."""
    diffusion_warmup: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The share of a stage over which that rate rises."""
    diffusion_target: Literal["prompt", "noise"] = "prompt"
    """What the U-Net predicts."""
    noise_schedule: Literal["cosine", "linear"] = "cosine"
    """How noise grows over the steps."""
    unet_width: Annotated[int, Field(ge=8, le=10_000, multiple_of=8)] = 96
    """Channels in the U-Net's first level. They double twice."""
    train_samples: Size = 1
    """Monte Carlo draws of step and noise for each video in the second stage."""

    def _to_unmask(self) -> str | None:
        masked = self.mask_logits and not self.replay_classifier
        return "method.mask_logits=false" if masked else None


def check(settings: Settings[CoStepSettings]) -> None:
    method = settings.method
    side = math.isqrt(method.grid_frames)
    if side**2 != method.grid_frames:
        raise InputError(
            f"method.grid_frames is {method.grid_frames}, but the grid is square. "
            f"Use {side**2} or {(side + 1) ** 2}.",
            key="method.grid_frames",
        )
    if method.prompt_epochs is not None and method.prompt_epochs > settings.train.epochs:
        raise InputError(
            f"method.prompt_epochs is {method.prompt_epochs}, but they are the first of "
            f"train.epochs, which is {settings.train.epochs}. Lower the one or raise the other.",
            key="method.prompt_epochs",
        )
    if method.replay_classifier and method.temporal == "transformer":
        raise InputError(
            "method.replay_classifier cannot go with method.temporal: transformer, whose input "
            "the stored vectors do not hold. Turn it off, or use grid or none.",
            key="method.replay_classifier",
        )


SPEC = MethodSpec(
    name="costep",
    protocol="class_incremental",
    model="vcl.methods.costep.model:CoStep",
    settings=CoStepSettings,
    features=["clip"],
    needs=["vit"],
    defaults={**TRAINING_DEFAULTS, "train.epochs": 40, "train.lr": 0.01, "eval.prompt_samples": 1},
    smoke={"train.epochs": 2, "method.prompt_epochs": 1, "method.diffusion_updates": 2},
    check=check,
)
