from typing import Annotated

from pydantic import Field

from vcl.methods.matching.options import TemplateSettings
from vcl.methods.spec import MethodSpec


class TipAdapterSettings(TemplateSettings):
    support_weight: Annotated[float, Field(ge=0, le=1000)] = 3.0
    """The vote of a support that equals the query."""
    sharpness: Annotated[float, Field(gt=0, le=1000)] = 1.0
    """How fast a vote falls with the cosine distance."""


SPEC = MethodSpec(
    name="tip_adapter",
    protocol="few_shot",
    model="vcl.methods.tip_adapter.model:TipAdapter",
    settings=TipAdapterSettings,
    features=["clip"],
    reads_class_names=True,
    trained=False,
    needs=["aligned"],
)
