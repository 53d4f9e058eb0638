"""What every function starts from: a store, the user's code, and the sweeps that they name."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from vcl.driver.planner import Planner
from vcl.errors import InputError, notify
from vcl.methods.registry import CodeFile, Registry, take_up_edits
from vcl.methods.session import Spec, add_from_session
from vcl.planning.plan import Plan
from vcl.store.store import Store

Location = str | os.PathLike[str]
Argument = Location | Mapping[str, Any]
"""A sweep, by name or as a dict, or a `KEY=VALUE` override."""
Texts = str | Sequence[str] | None
Code = Location | Spec | Iterable[Location | Spec] | None


class Workspace:
    def __init__(
        self,
        store: Location | None,
        code: Code = None,
        before_code: Callable[[], None] | None = None,
    ) -> None:
        self.store, self.registry = Store(store), load_code(code, before_code)
        self.planner = Planner(self.store, self.registry)

    @classmethod
    def to_read(cls, store: Location | None, code: Code = None) -> Self:
        """A store that the user named must exist, or every cell would look missing."""
        workspace = cls(store, code)
        if not workspace.store.is_default:
            workspace.store.check_exists()
        elif not workspace.store.exists:
            notify(workspace.store.describe_absence())
        return workspace

    def plans(self, arguments: Iterable[Argument], where: Texts) -> list[Plan]:
        return self.planner.plan_all(self.names(arguments), texts(where))

    def plan(self, arguments: Iterable[Argument], where: Texts) -> Plan:
        return self.planner.plan_one(self.names(arguments), texts(where))

    def names(self, arguments: Iterable[Argument]) -> list[str]:
        """As they would stand on the command line."""
        return [
            self.planner.define(argument) if isinstance(argument, Mapping) else text(argument)
            for argument in arguments
        ]


def load_code(code: Code, before_code: Callable[[], None] | None = None) -> Registry:
    take_up_edits()
    registry = Registry(before_code=before_code)
    for item in listed(code):
        if isinstance(item, Spec):
            add_from_session(registry, item)
        else:
            registry.add_code(CodeFile.read(text(item)))
    return registry


def column_headers(columns: str | Mapping[str, str | None]) -> dict[str, str]:
    if isinstance(columns, Mapping):
        return {text(column): text(header or "") for column, header in columns.items()}
    headers: dict[str, str] = {}
    for pair in text(columns).split(","):
        column, equals, header = map(str.strip, pair.partition("="))
        if not equals or column in headers:
            raise InputError(
                f"--columns is {columns!r}. Give each column once, as in path=video_id,label=verb."
            )
        headers[column] = header
    return headers


def listed(values: Any) -> list[Any]:
    """An option takes one value, several, or None."""
    if isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping):
        return list(values)
    return [] if values is None else [values]


def texts(values: Location | Iterable[Location] | None) -> list[str]:
    return [text(value) for value in listed(values)]


def text(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"Expected text or a path, not a value of type {type(value).__name__}.")
    return os.fspath(value)
