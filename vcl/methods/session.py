"""Writes a spec from a notebook or a script as a `--code` file.

Source, unlike a pickle, can be hashed, kept with the results, exported, and read before it is run.
"""

import __future__

import ast
import dataclasses
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from vcl.backbones.own.spec import BackboneSpec
from vcl.config.settings import MethodSettings
from vcl.errors import InputError
from vcl.methods.definitions import Definitions, global_names
from vcl.methods.registry import CodeFile, Registry, shipped_specs
from vcl.methods.spec import MethodSpec

Spec = MethodSpec | BackboneSpec


def add_from_session(registry: Registry, spec: Spec) -> None:
    if spec in (*registry.specs, *(it.spec for it in registry.backbones.values())):
        return
    stem = re.sub(r"\W", "_", spec.name)
    try:
        source = _Writer(_home(spec)).write(spec)
        registry.add_code(CodeFile(str(Path.cwd() / f"session_{stem}.py"), source))
        if isinstance(spec, MethodSpec) and _defaults(registry.spec(spec.name)) != _defaults(spec):
            raise InputError(
                f"The defaults of {spec.settings.__name__} are no longer what its source gives. "
                "Run its definition and the spec's again."
            )
    except InputError as error:
        raise InputError(f"Cannot send {spec.name} to the workers as source. {error}") from error


def _defaults(spec: MethodSpec) -> dict[str, str]:
    return {name: repr(field.default) for name, field in spec.settings.model_fields.items()}


def _home(spec: Spec) -> dict[str, Any]:
    """The globals of the module that made the spec."""
    main = vars(sys.modules["__main__"])
    for module in list(sys.modules.values()):
        names = vars(module) if type(module) is ModuleType else {}
        if names is not main and spec.model in names and any(it is spec for it in names.values()):
            return names
    owner = spec.settings.__module__ if isinstance(spec, MethodSpec) else "vcl"
    return main if owner.partition(".")[0] == "vcl" else vars(sys.modules[owner])


def _shipped_parts() -> dict[int, str]:
    """By `id`, the public way to each part of a shipped method, which outlasts a renamed module."""
    parts: dict[int, str] = {}
    for spec in shipped_specs():
        call = f"vcl.method_spec({spec.name!r})"
        loaded = spec.model.partition(":")[0] in sys.modules
        fields = ["model", "settings", "check", "inputs", *(["model_class"] if loaded else [])]
        parts |= {id(value): f"{call}.{it}" for it in fields if (value := getattr(spec, it))}
        parts[id(spec)] = call
    return parts | {id(MethodSettings): "vcl.MethodSettings"}


class _Writer:
    """Collects a statement for each global name that the spec can reach, and for no other."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace, self._definitions = namespace, Definitions(namespace)
        self._shipped, self._bound = _shipped_parts(), set[str]()
        self._imports, self._constants, self._body = {"import vcl"}, list[str](), list[str]()

    def write(self, spec: Spec) -> str:
        last = f"_SPEC = {self._expression(spec, 'the spec')}"
        postponed = self._namespace.get("annotations") is __future__.annotations
        head = ["from __future__ import annotations"] * postponed + sorted(self._imports)
        return "\n\n\n".join(["\n".join(head + self._constants), *self._body, last]) + "\n"

    def _bind(self, name: str) -> None:
        if name in self._bound or name not in self._namespace:
            return
        self._bound.add(name)
        value = self._namespace[name]
        if isinstance(value, ModuleType):
            alias = "" if name == value.__name__ else f" as {name}"
            self._imports.add(f"import {value.__name__}{alias}")
        elif self._definitions.owns(value) and value.__name__ == name:
            self._define(self._definitions.statement(value))
        elif statement := self._definitions.import_of(name):
            self._imports.add(statement)
        else:
            statement = f"{name} = {self._expression(value, name)}"
            needs_others = global_names(statement)[0] - {"vcl"}
            (self._body if needs_others else self._constants).append(statement)

    def _define(self, node: ast.stmt) -> None:
        source = ast.unparse(node)
        at_once, when_called = global_names(source)
        for name in sorted(at_once):
            self._bind(name)
        self._body.append(source)
        for name in sorted(when_called):
            self._bind(name)
        # `import scipy` alone need not bring `scipy.stats`.
        for path in (ast.unparse(it) for it in ast.walk(node) if isinstance(it, ast.Attribute)):
            if path in sys.modules and f"import {path.partition('.')[0]}" in self._imports:
                self._imports.add(f"import {path}")

    def _expression(self, value: Any, holder: str) -> str:
        """`holder` is what the user calls the value, or the container that it is in."""
        kind = type(value)
        if id(value) in self._shipped:
            return self._shipped[id(value)]
        if value is None or kind in (bool, int, float, str, bytes, range):
            return f"float('{value}')" if repr(value) in ("inf", "-inf", "nan") else repr(value)
        if kind in (list, tuple, set, frozenset):
            items = [self._expression(it, holder) for it in value]
            listed = f"[{', '.join(items if kind in (list, tuple) else sorted(items))}]"
            return listed if kind is list else f"{kind.__name__}({listed})"
        if kind is dict:
            pairs = (": ".join(self._expression(it, holder) for it in at) for at in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, Spec):
            return self._spec(value)
        return self._reference(value, holder)

    def _spec(self, spec: Spec) -> str:
        if spec.model.startswith("__main__:"):
            spec = dataclasses.replace(spec, model=spec.model.partition(":")[2])
        if ":" not in spec.model and spec.model not in self._namespace:
            raise InputError(f"Its model, {spec.model}, is not defined at the top level.")
        self._bind(spec.model)
        lines = [
            f"    {it.name}={self._expression(getattr(spec, it.name), f'its `{it.name}`')},\n"
            for it in dataclasses.fields(spec)
            # A field that came later must not change the source of a spec that leaves it unset.
            if it.repr or getattr(spec, it.name)
        ]
        return f"vcl.{type(spec).__name__}(\n{''.join(lines)})"

    def _reference(self, value: Any, holder: str) -> str:
        """To a class or a function: the session's by its definition, and any other by an import."""
        module, name = getattr(value, "__module__", ""), getattr(value, "__name__", "")
        if self._definitions.owns(value):
            if "<" in value.__qualname__:
                raise InputError(f"Define {holder} with `def` or `class`, at the top level.")
            if self._namespace.get(name) is not value:
                raise InputError(
                    f"{name} was defined again after {holder} was set. Set that again."
                )
            self._bind(name)
            return name
        if name and getattr(sys.modules.get(module), name, None) is value:
            self._imports.add(f"import {module}")
            return f"{module}.{name}"
        raise InputError(
            f"It uses {holder}, a value of type {type(value).__name__}. Only imports, classes, "
            "functions and plain values can be sent, so make that value inside the method."
        )
