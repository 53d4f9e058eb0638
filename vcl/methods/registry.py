"""Finds methods: the built-in ones, those of other packages, and those in `--code` files."""

import hashlib
import importlib
import importlib.metadata
import importlib.util
import linecache
import pkgutil
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from vcl.config.text import decode_text
from vcl.errors import InputError, did_you_mean
from vcl.methods.source import installed_sources, loose_sources
from vcl.methods.spec import MethodSpec

if TYPE_CHECKING:
    from vcl.methods.interface import Method

ENTRY_POINT_GROUP = "vcl.methods"
_LOOSE = "vcl_code_"


@dataclass(frozen=True)
class CodeFile:
    """A user's loose file, as text, so that it can travel to workers."""

    path: str
    source: str

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            return cls(str(Path(path).absolute()), decode_text(Path(path).read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot read --code {path}: {error.strerror}.") from error


class Registry:
    def __init__(self, code: Iterable[CodeFile] = ()) -> None:
        self.code = tuple(code)
        self._specs: dict[str, MethodSpec] = {}
        self._files: dict[str, CodeFile] = {}
        for spec in (*_built_in(), *_from_entry_points()):
            self._add(spec)
        for file in self.code:
            for spec in _from_code(file):
                # A file may import another method's spec, to build its own on it.
                if self._specs.get(spec.name) != spec:
                    self._add(spec)
                    self._files[spec.name] = file

    @property
    def specs(self) -> list[MethodSpec]:
        return list(self._specs.values())

    def spec(self, name: object) -> MethodSpec:
        if not isinstance(name, str) or name not in self._specs:
            raise InputError(
                f"There is no method {name}.{did_you_mean(str(name), self._specs)} The methods are "
                f"{', '.join(sorted(self._specs))}; --code FILE adds your own.",
                key="method.name",
            )
        return self._specs[name]

    def model_class(self, name: str) -> "type[Method[Any]]":
        module, _, class_name = self.spec(name).model.partition(":")
        return getattr(importlib.import_module(module), class_name)

    def sources(self, name: str) -> dict[Path, str]:
        """The method's own files, and those of other methods that it builds on."""
        file, model = self._files.get(name), self.spec(name).model
        # A `--code` file may give an installed model a new spec.
        sources = installed_sources(model.partition(":")[0]) if not model.startswith(_LOOSE) else {}
        if file:
            sources = loose_sources(Path(file.path), file.source) | sources
        if not sources:
            raise InputError(f"The model {model} is in no module that can be imported.")
        return sources

    def source_hash(self, name: str) -> str:
        """To notice a fix that left `revision` alone."""
        return _hash("".join(self.sources(name).values()))

    def _add(self, spec: MethodSpec) -> None:
        if spec.name in self._specs:
            raise InputError(f"Two methods are named {spec.name}. Give yours another name.")
        self._specs[spec.name] = spec


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@cache
def _built_in() -> list[MethodSpec]:
    folders = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = [f"{__package__}.{folder.name}.settings" for folder in folders if folder.ispkg]
    return [
        importlib.import_module(name).SPEC for name in modules if importlib.util.find_spec(name)
    ]


@cache
def _from_entry_points() -> list[MethodSpec]:
    specs = []
    for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            spec = entry.load()
        except Exception as error:
            raise InputError(f"The method plug-in {entry.value} does not load: {error}") from error
        if not isinstance(spec, MethodSpec):
            raise InputError(f"The method plug-in {entry.value} is not a vcl.MethodSpec.")
        specs.append(spec)
    return specs


@cache
def _from_code(file: CodeFile) -> list[MethodSpec]:
    module = ModuleType(f"{_LOOSE}{_hash(file.source)}")
    module.__file__ = file.path
    sys.modules[module.__name__] = module
    # Workers do not have the file, yet tracebacks should show its lines.
    linecache.cache[file.path] = (len(file.source), None, file.source.splitlines(True), file.path)
    try:
        exec(compile(file.source, file.path, "exec"), module.__dict__)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file.path]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{file.path}:{line}: {cause}") from error
    specs = [value for value in vars(module).values() if isinstance(value, MethodSpec)]
    if not specs:
        raise InputError(f"{file.path} defines no method. Assign a vcl.MethodSpec to a name in it.")
    for spec in specs:
        if ":" not in spec.model and not hasattr(module, spec.model):
            raise InputError(f"{file.path} has no class {spec.model}, which {spec.name} names.")
    return [
        spec if ":" in spec.model else replace(spec, model=f"{module.__name__}:{spec.model}")
        for spec in specs
    ]
