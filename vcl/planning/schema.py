"""Which settings a method has under a protocol, and their validation."""

import json
import re
from collections.abc import Collection, Mapping
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic import ValidationError

from vcl.config.section import (
    AddedLater,
    ByContent,
    DefaultsTo,
    EvaluationOnly,
    MayBeFile,
    NotInId,
    OptIn,
    Section,
    TrainingOnly,
    marked_keys,
    marks,
)
from vcl.config.settings import Settings
from vcl.errors import InputError, did_you_mean
from vcl.methods.registry import Registry
from vcl.methods.spec import MethodSpec
from vcl.protocols.registry import PROTOCOLS, protocols_for
from vcl.store.records import Step


class _Dump(NamedTuple):
    section: Section
    """Held so that no other takes its `id`."""
    dotted: dict[str, Any]
    in_ids: dict[str, Any]


class Schema:
    """Large grids repeat their sections, so each is validated and dumped only once."""

    def __init__(self, spec: MethodSpec, protocol: str) -> None:
        served = protocols_for(spec)
        if protocol not in served:
            raise InputError(
                f"protocol is {protocol}, but {spec.name} runs under {' or '.join(served)}.",
                key="protocol",
            )
        _check_own_keys(spec)
        self.spec, self.protocol = spec, PROTOCOLS[protocol]
        self._sections = sections = {"method": spec.settings, **self.protocol.sections}
        not_opted = marked_keys(sections, OptIn).keys() - spec.defaults.keys()
        self.defaults: dict[str, Any] = {"protocol": protocol} | {
            key: spec.defaults.get(key, info.get_default(call_default_factory=True))
            for name, section in sections.items()
            for field, info in section.model_fields.items()
            if (key := f"{name}.{field}") not in not_opted
        }
        """Every key that a cell accepts."""
        self.default_from = {key: it.key for key, it in marked_keys(sections, DefaultsTo).items()}
        ignored = {} if spec.trained else marked_keys(sections, TrainingOnly)
        self.used = (self.defaults.keys() - ignored.keys()) | set(self.default_from.values())
        """The keys that can have an effect."""
        self._not_in_ids = marked_keys(sections, NotInId, ByContent).keys()
        self.file_keys = marked_keys(sections, MayBeFile).keys()
        self.evaluation_only = marked_keys({"method": spec.settings}, EvaluationOnly).keys()
        self._as_before = {
            key: it.as_before for key, it in marked_keys(sections, AddedLater).items()
        }
        self._keys = {
            name: [key for key in self.defaults if key.startswith(f"{name}.")] for name in sections
        }
        self._validated: dict[tuple[str, str], Section] = {}
        self._dumps: dict[int, _Dump] = {}

    def validate(self, values: Mapping[str, Any]) -> Settings[Any]:
        """`values` has every key of `defaults`."""
        sections = {name: self._section(name, values) for name in self._keys}
        return self.protocol.settings(protocol=self.protocol.name, **sections)

    def restore(self, dotted: Mapping[str, Any]) -> Settings[Any]:
        """Stored settings. One that is newer than they are takes its old behaviour."""
        return self.validate(self.defaults | self._as_before | dict(dotted))

    def unused_in_training(self, settings: Settings[Any]) -> dict[str, Any]:
        """The settings, off their defaults, that enter a training's id but cannot affect it."""
        # A user's model may read any setting, or crop a view of its own.
        if not self.spec.model.startswith("vcl.methods."):
            return {}
        unused = settings.method._unused
        keys = unused(settings, in_training=True) - unused(settings, in_training=False)
        values = {key: attrgetter(key)(settings) for key in keys}
        return {key: value for key, value in values.items() if value != self.defaults[key]}

    def reset(self, settings: Settings[Any], keys: Collection[str]) -> Settings[Any]:
        """With these at their defaults."""
        defaults = {key: self.defaults[key] for key in keys}
        return self.validate(self.defaults | self.dotted(settings) | defaults) if keys else settings

    def dotted(self, settings: Settings[Any]) -> dict[str, Any]:
        """The settings that have an effect, as the store keeps them."""
        dotted: dict[str, Any] = {"protocol": settings.protocol}
        for name in self._keys:
            dotted |= self._dump(settings, name).dotted
        return dotted

    def identity(self, settings: Settings[Any], section: str) -> dict[str, Any]:
        """Those of one section that enter a step's id, by field."""
        values = self._dump(settings, section).in_ids
        if unused := settings.method._unused(settings, in_training=False):
            return {field: values[field] for field in values if f"{section}.{field}" not in unused}
        return values

    def _section(self, name: str, values: Mapping[str, Any]) -> Section:
        keys = self._keys[name]
        memo = (name, repr([values[key] for key in keys]))
        if memo not in self._validated:
            fields = {key.removeprefix(f"{name}."): values[key] for key in keys}
            try:
                self._validated[memo] = self._sections[name].model_validate(fields)
            except ValidationError as error:
                raise _explained(error, name, values) from error
        return self._validated[memo]

    def _dump(self, settings: Settings[Any], name: str) -> _Dump:
        section = getattr(settings, name)
        if id(section) not in self._dumps:
            fields = section.model_dump(mode="json")
            values = {f"{name}.{field}": value for field, value in fields.items()}
            dotted = {key: value for key, value in values.items() if key in self.used}
            in_ids = {
                key.removeprefix(f"{name}."): value
                for key, value in dotted.items()
                if key not in self._not_in_ids and (key, value) not in self._as_before.items()
            }
            self._dumps[id(section)] = _Dump(section, dotted, in_ids)
        return self._dumps[id(section)]


class Schemas:
    """The schema of each of a registry's methods, under each protocol."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.named = cache(lambda method, protocol: Schema(registry.spec(method), protocol))

    def of(self, settings: Settings[Any]) -> Schema:
        return self.named(settings.method.name, settings.protocol)

    def settings_of(self, step: Step) -> Settings[Any]:
        """In the process that planned the step, these are the sections that it validated."""
        pinned = {step.precision_key: step.auto_precision} if step.auto_precision else {}
        return self.named(step.method, step.settings["protocol"]).restore(step.settings | pinned)


def _check_own_keys(spec: MethodSpec) -> None:
    for field in marks(spec.settings, EvaluationOnly):
        if spec.settings.model_fields[field].is_required():
            raise InputError(f"{spec.name} needs a default for method.{field}, for its training.")
    known = [f"method.{field}" for field in spec.settings.model_fields]
    for protocol in PROTOCOLS.values():
        known += [
            f"{name}.{it}" for name, of in protocol.sections.items() for it in of.model_fields
        ]
    for key in (*spec.defaults, *spec.smoke):
        if key not in known:
            hint = did_you_mean(key, known)
            raise InputError(f"The spec of {spec.name} sets {key}, which is no setting.{hint}")


def _explained(error: ValidationError, section: str, values: Mapping[str, Any]) -> InputError:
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
    fix = {"a list": ", as in [a, b]", "a string": ", in quotes"}.get(wish, "")
    if "number" in wish and re.fullmatch(r'"[-+]?[\d.]+(e[-+]?\d+)?"', value):
        fix = ", without quotes"
    should = "each item should" if isinstance(problems[0]["loc"][-1], int) else "should"
    return InputError(f"{key} is {value}, but {should} be {wish}{fix}.", key=key)
