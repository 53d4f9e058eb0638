"""A hash of what a function computes, so that a cached feature is never that of other code.

It covers the function's bytecode, and all that this can reach by name: other functions, closed-over
values, globals, and attributes such as `self.settings.scale`. It covers nothing else, so methods
that call the same function share its features, and an edit elsewhere in the file keeps them.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from vcl.backbones.backbone import Backbone

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, Enum, PurePath)
_TORCH_PLAIN = (torch.dtype, torch.device, np.generic, np.dtype)
# Syntax calls these, so no code names them.
_IMPLICIT = {"forward", "__call__", "__init__", "__getitem__", "__iter__"}


def fingerprint(function: Callable[..., Any], backbone: Backbone, package: str) -> str:
    """The backbone is left out. `package` is the method's, which may be installed as a library."""
    names = frozenset(_IMPLICIT)
    while True:
        # An object may be handed to a function that is found later, and reads more of it.
        walk = _Walk(names, backbone, package)
        description = "\0".join(walk.describe(function))
        if walk.names == names:
            return hashlib.sha256(description.encode(errors="replace")).hexdigest()
        names = frozenset(walk.names)


class _Walk:
    def __init__(self, names: frozenset[str], backbone: Backbone, package: str) -> None:
        self.names, self._known, self._package = set(names), sorted(names), package
        self._seen: dict[int, tuple[str, object]] = {
            id(part): (name, part)
            for name, part in [("backbone", backbone), *backbone.named_children()]
        }

    def describe(self, value: Any) -> Iterator[str]:
        if isinstance(value, _PLAIN + _TORCH_PLAIN):
            yield repr(value)
        elif id(value) in self._seen:
            yield self._seen[id(value)][0]
        else:
            self._seen[id(value)] = f"#{len(self._seen)}", value
            yield "("
            for part in self._parts(value):
                yield from self.describe(part)
            yield ")"

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, torch.Tensor):
            return [value.dtype, value.detach().cpu().double().numpy()]
        if isinstance(value, np.ndarray):
            return [value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, staticmethod | classmethod | property | functools.cached_property):
            return [getattr(value, it, None) for it in ("__func__", "fget", "func")]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, ModuleType | type) or inspect.isroutine(value):
            return self._attributes(value) if self._is_ours(value) else [_library_name(value)]
        if not self._is_ours(type(value)):
            return self._library_object_parts(value)
        return self._attributes(value)

    def _function_parts(self, function: FunctionType) -> list[Any]:
        # A decorator such as `torch.no_grad` is the library's, but what it wraps may not be.
        if not self._is_our_module(function.__globals__.get("__name__", "")):
            return [_library_name(function), getattr(function, "__wrapped__", None)]
        digest, names = _read_code(function.__code__)
        self.names |= names
        closed_over = inspect.getclosurevars(function).nonlocals
        used = [
            (it, function.__globals__[it]) for it in sorted(names & function.__globals__.keys())
        ]
        imported = list(_local_imports(function.__code__, function.__globals__))
        defaults = function.__defaults__, function.__kwdefaults__
        return [digest, defaults, closed_over, used, imported]

    def _attributes(self, owner: Any) -> list[Any]:
        """Those that some code names, along the whole chain of classes, since `super` does."""
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        own = getattr(owner, "__dict__", {})
        places = [own, *(own.get(it, {}) for it in ("_modules", "_parameters", "_buffers"))]
        places += [vars(it) for it in classes if self._is_ours(it)]
        # What a constructor did shows in the attributes, which subclasses may well share.
        skipped = () if isinstance(owner, type) else ("__init__",)
        found = [(it, at[it]) for it in self._known for at in places if it in at]
        return [
            (name, getattr(owner, name, None) if inspect.ismemberdescriptor(value) else value)
            for name, value in found
            if name not in skipped
        ]

    def _library_object_parts(self, value: Any) -> list[Any]:
        """Such as a transform, or a layer with weights of its own."""
        state = getattr(value, "__dict__", {})
        if isinstance(value, torch.nn.Module):
            state = {
                "layers": value._modules,
                "weights": value.state_dict(),
                "repr": value.extra_repr(),
            }
        return [_library_name(type(value)), getattr(value, "__wrapped__", None) or state]

    def _is_ours(self, value: Any) -> bool:
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        return self._is_our_module(str(name))

    def _is_our_module(self, module: str) -> bool:
        return module.partition(".")[0] in ("vcl", self._package) or not _is_library(module)


@functools.cache
def _is_library(module: str) -> bool:
    """Whether an installer put it there, so that its version stands for its code."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or module.partition(".")[0] in sys.stdlib_module_names:
        return True
    # The last of these is the folder on `sys.path`.
    folders = Path(file).parents[: module.count(".") + 1 + file.endswith("__init__.py")]
    return folders[-1].name.endswith("-packages") or any(folders[-1].glob("*.dist-info"))


@functools.lru_cache(maxsize=1024)
def _read_code(code: CodeType) -> tuple[str, frozenset[str]]:
    """A digest without line numbers, and the names used. A string may be one, for `getattr`."""
    inner = [_read_code(it) for it in code.co_consts if isinstance(it, CodeType)]
    constants = [
        sorted(map(repr, it)) if isinstance(it, frozenset) else it
        for it in code.co_consts
        if not isinstance(it, CodeType)
    ]
    texts = {it for it in constants if isinstance(it, str) and it.isidentifier()}
    content = (code.co_code, code.co_names, code.co_varnames, constants, [it for it, _ in inner])
    names = frozenset({*code.co_names, *texts}).union(*(names for _, names in inner))
    return hashlib.sha256(repr(content).encode()).hexdigest(), names


def _local_imports(code: CodeType, namespace: dict[str, Any]) -> Iterator[ModuleType]:
    """The modules that a function imports only as it runs."""
    for name, names, level in _import_statements(code):
        with contextlib.suppress(ImportError):
            yield __import__(name, namespace, None, names, level)


@functools.lru_cache(maxsize=1024)
def _import_statements(code: CodeType) -> list[tuple[str, Any, int]]:
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    inner = [_import_statements(it) for it in code.co_consts if isinstance(it, CodeType)]
    return [
        (step.argval, steps[at - 1].argval, steps[at - 2].argval)
        for at, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    ] + [statement for each in inner for statement in each]


def _library_name(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    version = getattr(sys.modules.get(str(module).partition(".")[0]), "__version__", "")
    return f"{module}.{getattr(value, '__qualname__', '')} {version}"


@functools.cache
def backbone_code() -> str:
    """A hash of the source of the backbones' forward passes."""
    files = sorted(Path(inspect.getfile(Backbone)).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
