from pydantic import Field, NonNegativeFloat

from vcl.methods.matching.options import Fraction, MatchingSettings
from vcl.methods.spec import MethodSpec


class ClipFsarSettings(MatchingSettings):
    text_weight: NonNegativeFloat = 1.5
    """Weight of the loss that classifies each clip among the names of all training classes."""
    weight_decay: NonNegativeFloat = 1e-3
    """Adam's weight decay."""
    warmup_until: Fraction = 0.1
    """The share of the updates over which the learning rate rises."""
    lr_drops: list[Fraction] = Field(default_factory=lambda: [0.4, 0.6])
    """The shares of the updates after which the learning rate falls to a tenth."""

    def lr_factor(self, update: int, updates: int) -> float:
        warmup = min(1.0, (update + 1) / max(1.0, self.warmup_until * updates))
        return warmup * 0.1 ** sum(update / updates >= drop for drop in self.lr_drops)


SPEC = MethodSpec(
    name="clip_fsar",
    protocol="few_shot",
    model="vcl.methods.clip_fsar.model:ClipFsar",
    settings=ClipFsarSettings,
    needs=["vit"],
    reads_class_names=True,
    defaults={"train.lr": 1e-5, "eval.scoring": "visual"},
)
