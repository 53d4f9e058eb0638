"""Settings of the methods that match clips to class names, or to each other through a head."""

from typing import Annotated

from pydantic import Field, PositiveFloat, field_validator

from vcl.config.settings import MethodSettings
from vcl.config.sizes import Size

Dropout = Annotated[float, Field(ge=0, lt=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class TemplateSettings(MethodSettings):
    template: str = "a photo of {name}"
    """The sentence that the text tower reads for an action."""

    @field_validator("template")
    @classmethod
    def _has_a_place_for_the_name(cls, template: str) -> str:
        if "{name}" not in template:
            raise ValueError("it must contain {name}, where the action's name goes")
        return template

    def sentence(self, name: str) -> str:
        return self.template.replace("{name}", name)


class MatchingSettings(TemplateSettings):
    attention_heads: Size = 8
    """Attention heads in the matching head."""
    mlp_ratio: Size = 4
    """Width of the head's MLP over that of the features: 2048 over 512 for CLIP ViT-B."""
    attention_dropout: Dropout = 0.2
    """Dropout on the output of the head's attention."""
    mlp_dropout: Dropout = 0.05
    """Dropout in the head's MLP."""
    otam_smoothing: PositiveFloat = 0.5
    """λ of OTAM's soft minimum. Near 0, only the best alignment counts."""
    text_scale: PositiveFloat = 1.0
    """The factor on cosines with class names. `clip_fsar` learns it, starting here."""
