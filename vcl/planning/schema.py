"""Which settings a method has under a protocol, and their validation."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from vcl.config.section import AddedLater, MayBeFile, Only, OptIn, Protocol, Section, marks
from vcl.config.settings import SECTIONS, Settings
from vcl.errors import InputError
from vcl.methods.spec import MethodSpec

PROTOCOLS: dict[str, tuple[Protocol, ...]] = {
    "few_shot": ("few_shot", "cross_dataset"),
    "class_incremental": ("class_incremental",),
}
"""The protocols that each kind of method serves."""


@dataclass(frozen=True)
class Part:
    """A validated section, in the forms that planning needs for every cell."""

    section: Section
    flat: dict[str, Any]
    identity: dict[str, Any]


class Schema:
    def __init__(self, spec: MethodSpec, protocol: object) -> None:
        served = PROTOCOLS[spec.protocol]
        if protocol not in served:
            raise InputError(
                f"protocol is {protocol}, but {spec.name} runs under {' or '.join(served)}.",
                key="protocol",
            )
        self.spec, self.protocol = spec, served[served.index(protocol)]
        self.sections = {"method": spec.settings, **SECTIONS}
        self.defaults: dict[str, Any] = {"protocol": protocol}
        """Every key that a cell accepts."""
        for name, section in self.sections.items():
            for field, info in section.model_fields.items():
                if self._has(name, field):
                    self.defaults[f"{name}.{field}"] = info.get_default(call_default_factory=True)
        self.defaults |= {key: it for key, it in spec.defaults.items() if key in self.defaults}
        self.used = {key for key in self.defaults if self._uses(key)}
        """The keys that have an effect. An untrained baseline accepts `train.lr` and ignores it."""
        self.file_keys = {
            f"{name}.{field}"
            for name, section in self.sections.items()
            for field in marks(section, MayBeFile)
        }
        self._keys = {
            name: [key for key in self.defaults if key.startswith(f"{name}.")]
            for name in self.sections
        }
        self._parts: dict[tuple[str, str], Part] = {}

    def parts(self, values: Mapping[str, Any]) -> dict[str, Part]:
        """Validate a value for every key. Large grids repeat their sections, so they are kept."""
        parts = {}
        for name, keys in self._keys.items():
            given = [values[key] for key in keys]
            memo = (name, repr(given))
            if memo not in self._parts:
                self._parts[memo] = self._validate(name, dict(zip(keys, given, strict=True)))
            parts[name] = self._parts[memo]
        return parts

    def settings(self, parts: Mapping[str, Part]) -> Settings[Any]:
        sections: dict[str, Any] = {name: part.section for name, part in parts.items()}
        return Settings(protocol=self.protocol, **sections)

    def _has(self, name: str, field: str) -> bool:
        section, key = self.sections[name], f"{name}.{field}"
        only = marks(section, Only).get(field)
        if only and self.protocol not in only.protocols:
            return False
        if key == "data.name" and self.protocol == "cross_dataset":
            return False
        return field not in marks(section, OptIn) or key in self.spec.defaults

    def _uses(self, key: str) -> bool:
        # Training's ways and shots are the defaults of evaluation's.
        shapes_episodes = key in ("train.ways", "train.shots")
        return self.spec.trained or shapes_episodes or not key.startswith("train.")

    def _validate(self, name: str, values: dict[str, Any]) -> Part:
        prefix = f"{name}."
        try:
            section = self.sections[name].model_validate(
                {key.removeprefix(prefix): value for key, value in values.items()}
            )
        except ValidationError as error:
            raise _explained(error, name, values) from error
        flat = {prefix + field: it for field, it in section.model_dump(mode="json").items()}
        return Part(
            section,
            {key: value for key, value in flat.items() if key in self.used},
            {field: it for field, it in section.identity().items() if prefix + field in self.used},
        )


def _explained(error: ValidationError, section: str, values: dict[str, Any]) -> InputError:
    problems = error.errors()
    place = problems[0]["loc"][:1]
    # A union reports one problem for each of its members.
    causes = [problem["msg"] for problem in problems if problem["loc"][:1] == place]
    wishes = [cause.removeprefix("Input should be ") for cause in causes]
    plain = causes[0].removeprefix("Value error, ").rstrip(".")
    if not place:
        return InputError(f"{plain}.", key=f"{section}.name")
    key = f"{section}.{place[0]}"
    value = json.dumps(values.get(key), ensure_ascii=False, default=lambda _: "not set")
    if wishes[0] == causes[0]:
        return InputError(f"{key} is {value}: {plain}.", key=key)
    wish = " or ".join(dict.fromkeys(wishes)).replace("a valid integer", "a whole number")
    wish = wish.replace("valid ", "")
    mend = {"a list": ", as in [a, b]", "a string": ", in quotes"}.get(wish, "")
    if "number" in wish and re.fullmatch(r'"[-+]?[\d.]+(e[-+]?\d+)?"', value):
        mend = ", without quotes"
    should = "each item should" if isinstance(problems[0]["loc"][-1], int) else "should"
    return InputError(f"{key} is {value}, but {should} be {wish}{mend}.", key=key)


def restore_settings(spec: MethodSpec, flat: Mapping[str, Any]) -> Settings[Any]:
    """The settings of a stored step. One that is newer than the step takes its old behaviour."""
    schema = Schema(spec, flat["protocol"])
    as_before = {
        f"{name}.{field}": mark.as_before
        for name, section in schema.sections.items()
        for field, mark in marks(section, AddedLater).items()
    }
    return schema.settings(schema.parts(schema.defaults | as_before | dict(flat)))
