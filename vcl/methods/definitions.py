"""Finds the statements behind the global names of a notebook or a script."""

import ast
import contextlib
import inspect
import linecache
import symtable
import sys
from functools import cached_property
from types import FunctionType
from typing import Any

from vcl.errors import InputError


class Definitions:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def owns(self, value: Any) -> bool:
        """Whether it is a class or a function that was defined here."""
        is_definition = isinstance(value, type) or isinstance(_unwrapped(value), FunctionType)
        return is_definition and value.__module__ == self._namespace["__name__"]

    def import_of(self, name: str) -> str | None:
        """The `from … import` that gave the name its present value."""
        value = self._namespace[name]
        for node in self._statements:
            if isinstance(node, ast.ImportFrom) and not node.level:
                module = sys.modules.get(node.module or "")
                for alias in node.names:
                    bound = alias.asname or alias.name
                    if bound == name and getattr(module, alias.name, node) is value:
                        return f"from {node.module} import {ast.unparse(alias)}"
        return None

    def statement(self, value: Any) -> ast.stmt:
        """The `class` or `def` that made it. `inspect` cannot find a notebook's classes."""
        name, members = value.__name__, vars(value) if isinstance(value, type) else {"": value}
        functions = {
            key: it
            for key, member in members.items()
            if isinstance(it := _unwrapped(member), FunctionType)
            and it.__globals__ is self._namespace
            # As `dataclass` writes them.
            and it.__code__.co_filename != "<string>"
        }
        inside = [it for it in functions.values() if it.__qualname__.split(".")[0] == name]
        # A function knows its cell and line. A class without any goes by its newest definition.
        candidates = self._around(inside[0]) if inside else self._statements[::-1]
        kinds = ast.ClassDef | ast.FunctionDef
        node = next((it for it in candidates if isinstance(it, kinds) and it.name == name), None)
        if node is None or "<" in value.__qualname__:
            raise InputError(
                f"Python has kept no source of {name}. Define it at the top level of a notebook "
                "cell without a %% magic, or of a file."
            )
        mentioned = {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}
        for key, function in functions.items():
            if function not in inside and key not in mentioned:
                raise InputError(f"{name}.{key} was set after the class. Define it in the class.")
        return node

    def _around(self, function: FunctionType) -> list[ast.stmt]:
        code = function.__code__
        return [
            node
            for node in _top_level("".join(linecache.getlines(code.co_filename, self._namespace)))
            if min(it.lineno for it in (node, *getattr(node, "decorator_list", ())))
            <= code.co_firstlineno
            <= (node.end_lineno or 0)
        ]

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        """Of the file, or of all the cells that IPython has run, oldest first."""
        file = "".join(linecache.getlines(self._namespace.get("__file__") or "", self._namespace))
        return [
            node for text in (file, *self._namespace.get("_ih", ())) for node in _top_level(text)
        ]


def global_names(source: str) -> tuple[set[str], set[str]]:
    """Those that the code reads as it is run, and those that its functions read when called."""
    at_once, when_called = set[str](), set[str]()
    waiting = [(symtable.symtable(source, "<session>", "exec"), False)]
    while waiting:
        table, in_function = waiting.pop()
        in_function = in_function or isinstance(table, symtable.Function)
        read = {
            it.get_name() for it in table.get_symbols() if it.is_referenced() and it.is_global()
        }
        (when_called if in_function else at_once).update(read)
        waiting += [(child, in_function) for child in table.get_children()]
    return at_once, when_called


def _top_level(text: str) -> list[ast.stmt]:
    """With those under `if`, `with` and `try`. A cell that did not parse has none."""
    statements: list[ast.stmt] = []

    def collect(parent: ast.AST) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.stmt):
                statements.append(node)
            if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.expr):
                collect(node)

    with contextlib.suppress(SyntaxError):
        collect(ast.parse(text))
    return statements


def _unwrapped(member: Any) -> Any:
    return inspect.unwrap(member.fget if isinstance(member, property) and member.fget else member)
