"""PIVOT's settings."""

from pydantic import PositiveFloat

from vcl.config.settings import MethodSettings
from vcl.config.sizes import Size, StoredPerClass
from vcl.methods.incremental.options import TRAINING_DEFAULTS, PromptInit
from vcl.methods.spec import MethodSpec


class PivotSettings(MethodSettings):
    spatial_prompt_length: Size = 3
    """Tokens in each task's prompt to the image tower."""
    temporal_prompt_length: Size = 3
    """Tokens in each task's prompt to the temporal transformer."""
    prompt_init: PromptInit = "patches"
    """Start a spatial prompt from the task's patch tokens, or from noise of their scale."""
    classifier_scale: PositiveFloat = 16.0
    """The factor on cosines."""
    memory_per_class: StoredPerClass = 20
    """Videos of each class to replay."""


SPEC = MethodSpec(
    name="pivot",
    protocol="class_incremental",
    model="vcl.methods.pivot.model:Pivot",
    settings=PivotSettings,
    features=["frames"],
    needs=["vit"],
    reads_class_names=True,
    # At 1e-3 the transformer's loss spikes, and it does not fit even its training videos.
    defaults={**TRAINING_DEFAULTS, "train.epochs": 30, "train.lr": 1e-4},
)
