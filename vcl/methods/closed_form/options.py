"""Settings of the methods that add temporal terms and class names to a clip's mean feature."""

from typing import Annotated, Literal

from pydantic import Field

from vcl.methods.matching.options import TemplateSettings

Weight = Literal["auto"] | Annotated[float, Field(ge=0, le=1000)]
Regularization = Literal["auto"] | Annotated[float, Field(ge=1e-8, le=1e12)]


class ClosedFormSettings(TemplateSettings):
    temporal_terms: Annotated[int, Field(ge=0, le=4)] = 1
    """Cosine coefficients over time, beside the mean. A clip of T frames has T − 1 at most."""
    temporal_weight: Weight = "auto"
    """The length of each temporal term, where the mean's is 1."""
    text_weight: Weight = "auto"
    """The weight of the class names. `auto` is 0 unless text and images share a space."""

    def _reads_class_names(self, by_its_spec: bool, aligned: bool) -> bool:
        return aligned and self.text_weight != 0

    def terms(self, frames: int) -> int:
        """The temporal terms that can have an effect."""
        return 0 if self.temporal_weight == 0 else min(self.temporal_terms, frames - 1)
