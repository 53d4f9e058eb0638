"""CODA-Prompt's settings."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from vcl.config.sizes import Size
from vcl.errors import InputError
from vcl.methods.incremental.options import TRAINING_DEFAULTS, ReplaySettings
from vcl.methods.spec import MethodSpec

if TYPE_CHECKING:
    from vcl.protocols.class_incremental.spec import IncrementalSettings


class CodaPromptSettings(ReplaySettings):
    components: Size = 100
    """Components in each prompted block, shared out among the tasks."""
    prefix_length: Annotated[int, Field(ge=2, le=10_000, multiple_of=2)] = 8
    """Rows in a component's prompt: half for the attention keys and half for the values."""
    prompted_blocks: Size = 5
    """The first blocks, which get a prefix. A shallower backbone gets one in every block."""


def check(settings: "IncrementalSettings") -> None:
    tasks = settings.tasks.count + bool(settings.tasks.base_classes)
    if settings.method.components < tasks:
        raise InputError(
            f"method.components is {settings.method.components}, but each of the {tasks} tasks "
            f"needs one. Use {tasks} or more.",
            key="method.components",
        )


SPEC = MethodSpec(
    name="coda_prompt",
    protocol="class_incremental",
    model="vcl.methods.coda_prompt.model:CodaPrompt",
    settings=CodaPromptSettings,
    features=["clip"],
    needs=["vit"],
    defaults={**TRAINING_DEFAULTS, "train.lr": 1e-3},
    check=check,
)
