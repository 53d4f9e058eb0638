"""The base of all settings, and the marks that say where a setting counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

Mark = TypeVar("Mark")


@dataclass(frozen=True)
class DefinesTest:
    """Cells that differ in the setting have different test sets, so neither beats the other."""


@dataclass(frozen=True)
class EvaluationOnly:
    """Marks a setting that training does not read. All its values share one training."""


@dataclass(frozen=True)
class TrainingOnly:
    """An untrained method accepts the setting, and ignores it."""


@dataclass(frozen=True)
class DefaultsTo:
    """Unless it is given, the setting has the value of another."""

    key: str


@dataclass(frozen=True)
class OptIn:
    """The setting exists only for methods that name it in their spec's `defaults`."""


@dataclass(frozen=True)
class NotInId:
    """The setting cannot change a result."""


@dataclass(frozen=True)
class ByContent:
    """The setting is a name, and the content of what it names enters ids in its place."""


@dataclass(frozen=True)
class AddedLater:
    """The setting is newer than some results, and stays out of ids at the value `as_before`."""

    as_before: Any


@dataclass(frozen=True)
class OnlyTakesTime:
    """A count that is never to blame when memory runs out."""


@dataclass(frozen=True)
class MayBeFile:
    """A value that names a file is relative to the sweep file that sets it."""


class Section(BaseModel):
    """A group of settings. Types are strict, so `frames: true` and `alpha: "high"` are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
    _marks: ClassVar[tuple[object, ...]] = ()
    """Those that all its settings carry."""

    @field_validator("*", mode="before")
    @classmethod
    def _accept_whole_floats(cls, value: Any, info: ValidationInfo) -> Any:
        # `episodes: 1e4` is a count. Float settings turn the integer back into a float.
        return int(value) if isinstance(value, float) and value.is_integer() else value


def marks(section: type[Section], *kinds: type[Mark]) -> dict[str, Mark]:
    """The section's settings that carry a mark of one of these kinds."""
    return {
        name: mark
        for name, field in section.model_fields.items()
        for mark in (*section._marks, *field.metadata)
        if isinstance(mark, kinds)
    }


def marked_keys(sections: Mapping[str, type[Section]], *kinds: type[Mark]) -> dict[str, Mark]:
    """`marks` of several sections, by dotted key."""
    return {
        f"{name}.{field}": mark
        for name, section in sections.items()
        for field, mark in marks(section, *kinds).items()
    }
