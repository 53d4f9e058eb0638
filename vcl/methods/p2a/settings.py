from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat

from vcl.config.section import AddedLater, ByContent, MayBeFile
from vcl.config.settings import Settings
from vcl.config.sizes import Size
from vcl.errors import InputError
from vcl.methods.matching.options import Dropout, Fraction, MatchingSettings
from vcl.methods.p2a.negatives.lookup import find_negatives
from vcl.methods.spec import MethodSpec

Level = Literal["easy", "medium", "hard"]

_SCHEDULE = {"easy_until", "medium_until"}
_CONTRAST = {"curriculum", "negatives_per_level", "positive", "temperature", *_SCHEDULE}


class P2ASettings(MatchingSettings):
    reading: Annotated[Literal["otam", "text"], AddedLater(as_before="otam")] = "otam"
    """Train by matching frames to the supports, or the head's mean output to the class text."""
    rank: Size = 2
    """Rank of each adapter."""
    subspace: Literal["entropy", "none"] | Size = "entropy"
    """Singular directions to protect: the effective rank, a fixed number, or none (plain LoRA)."""
    svd: Literal["separate", "joint"] = "separate"
    """One SVD each for q, k and v, or one of the three stacked."""
    adapted_fraction: Fraction = 0.5
    """The share of each tower's blocks that get adapters, from the top. 0 trains the head alone."""
    adapter_gain: PositiveFloat = 1.0
    """An adapter's output is scaled by this over √rank."""
    adapter_dropout: Dropout = 0.25
    """Dropout on an adapter's input."""
    weight_decay: NonNegativeFloat = 1e-4
    """AdamW's weight decay."""
    alpha: NonNegativeFloat = 0.1
    """Weight of the contrastive loss. At 0, no negatives are read."""
    negatives: Annotated[str, MayBeFile(), ByContent()] = "shipped"
    """`shipped` (model-written), `rule-based`, or a JSON file. They count by their content."""
    negatives_per_level: Size = 3
    """Negatives that a clip is contrasted with."""
    curriculum: Literal["ranked"] | Level = "ranked"
    """Easy, then medium, then hard negatives, or one level throughout."""
    easy_until: Fraction = 0.4
    """The share of the epochs after which the ranked curriculum leaves easy negatives."""
    medium_until: Fraction = 0.6
    """The share of the epochs after which it turns to hard ones."""
    positive: Literal["text", "supports"] = "text"
    """What the contrastive loss pulls a clip to: its class's name, or its supports' mean."""
    temperature: PositiveFloat = 1.0
    """Temperature of the contrastive loss."""

    def level(self, epoch: int, epochs: int) -> Level:
        """The negatives of an epoch, counted from 0. Its level is the one at its midpoint."""
        if self.curriculum != "ranked":
            return self.curriculum
        progress = (epoch + 0.5) / epochs
        if progress < self.easy_until:
            return "easy"
        return "medium" if progress < self.medium_until else "hard"

    def _needs(self, by_its_spec: Sequence[str]) -> Sequence[str]:
        """The head alone reads features."""
        return [need for need in by_its_spec if self.adapted_fraction or need != "vit"]

    def _features(self, by_its_spec: Sequence[str]) -> Sequence[str]:
        return by_its_spec if self.adapted_fraction else ["clip", "frames"]

    def _unused(self, settings: Settings[Any], in_training: bool) -> set[str]:
        fields = set()
        if self.alpha == 0:
            fields |= _CONTRAST
        if self.curriculum != "ranked":
            fields |= _SCHEDULE
        if self.subspace == "none":
            fields.add("svd")
        if in_training and self.reading == "otam":
            fields.add("text_scale")
        return super()._unused(settings, in_training) | {f"method.{field}" for field in fields}


def _check(settings: Settings[P2ASettings]) -> None:
    method = settings.method
    if method.easy_until > method.medium_until:
        raise InputError(
            f"method.easy_until is {method.easy_until}, which is after method.medium_until, "
            f"{method.medium_until}. Lower the first or raise the second.",
            key="method.easy_until",
        )
    if method.reading == "text" and settings.eval.scoring == "visual":
        raise InputError(
            "method.reading is text, which never trains the OTAM scores of eval.scoring: visual. "
            "Set eval.scoring to text or fused.",
            key="method.reading",
        )


def _read_negatives(settings: P2ASettings, classes: Sequence[str]) -> dict[str, Any]:
    if settings.alpha == 0:
        return {}
    return {"negatives": find_negatives(settings.negatives, classes, settings.negatives_per_level)}


SPEC = MethodSpec(
    name="p2a",
    protocol="few_shot",
    model="vcl.methods.p2a.model:P2A",
    settings=P2ASettings,
    needs=["vit"],
    reads_class_names=True,
    defaults={"train.lr": 1e-4, "eval.scoring": "visual"},
    check=_check,
    inputs=_read_negatives,
)
