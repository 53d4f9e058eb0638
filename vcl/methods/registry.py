"""Finds methods, built in or not, and the backbones that packages and `--code` files add."""

import importlib
import importlib.metadata
import importlib.util
import linecache
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from vcl.backbones.catalog import is_built_in_name
from vcl.backbones.own.spec import LOOSE_MODULE, BackboneSpec, OwnBackbone
from vcl.config.secrets_in_code import refuse_secrets_in
from vcl.config.text import decode_text
from vcl.errors import InputError, check_choice, did_you_mean
from vcl.methods.source import (
    installed_sources,
    is_built_in,
    loose_sources,
    reload_if_edited,
    texts_as_imported,
)
from vcl.methods.spec import MethodSpec
from vcl.methods.version import MethodVersion, describe_version, text_hash

if TYPE_CHECKING:
    from vcl.methods.interface import Method

S = TypeVar("S", MethodSpec, BackboneSpec)


@dataclass(frozen=True)
class CodeFile:
    """A user's loose file, as text, so that it can travel to workers."""

    path: str
    source: str

    @classmethod
    def read(cls, path: str | Path, role: str = "--code") -> Self:
        try:
            return cls(str(Path(path).absolute()), decode_text(Path(path).read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot read {role} {path}: {error.strerror}.") from error


class Registry:
    def __init__(
        self, code: Iterable[CodeFile] = (), before_code: Callable[[], None] | None = None
    ) -> None:
        """`before_code` is called before a user's file runs, which may take seconds."""
        self._before_code = before_code
        self.code: tuple[CodeFile, ...] = ()
        self._specs: dict[str, MethodSpec] = {}
        self._files: dict[str, CodeFile] = {}
        self.backbones: dict[str, OwnBackbone] = {}
        for spec in (*shipped_specs(), *_from_entry_points("method", MethodSpec)):
            self._add(spec)
        for backbone in _from_entry_points("backbone", BackboneSpec):
            self._add_backbone(backbone, None)
        for file in code:
            self.add_code(file)

    def add_code(self, file: CodeFile) -> None:
        """Run the file, unless another with the same text has been added."""
        if any(known.source == file.source for known in self.code):
            return
        self.code += (file,)
        if self._before_code:
            self._before_code()
        for found in _from_code(file):
            if isinstance(found, BackboneSpec):
                self._add_backbone(found, file)
            # A file may hold another method's spec, to build its own on it.
            elif self._specs.get(found.name) != found:
                self._add(found)
                self._files[found.name] = file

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
        return self.spec(name).model_class

    def sources(self, name: str) -> dict[Path, str]:
        """The method's own files, and those of other methods that it builds on."""
        return _sources(self.spec(name).model, self._files.get(name))

    def own_sources(self, name: str) -> dict[Path, str]:
        """Those of `sources` that do not come with vcl."""
        return {path: text for path, text in self.sources(name).items() if not is_built_in(path)}

    def sources_to_keep(self, name: str, backbone: str = "") -> dict[Path, str]:
        """The user's files behind a method and a backbone, to be stored exactly as they run."""
        sources = self.sources(name) | (
            own.sources if (own := self.backbones.get(backbone)) else {}
        )
        kept = {path: text for path, text in sources.items() if not is_built_in(path)}
        for path, text in kept.items():
            refuse_secrets_in(text, str(path))
        return kept

    def version(self, name: str, *, as_imported: bool = False) -> MethodVersion:
        """As its files are now, or else as this process runs it."""
        revisions = {spec.name: spec.revision for spec in shipped_specs()}
        return describe_version(
            self.spec(name).revision, self.sources(name), revisions, as_imported
        )

    def _add(self, spec: MethodSpec) -> None:
        if spec.name in self._specs:
            raise InputError(f"Two methods are named {spec.name}. Give yours another name.")
        self._specs[spec.name] = spec

    def _add_backbone(self, spec: BackboneSpec, file: CodeFile | None) -> None:
        known = self.backbones.get(spec.name)
        if is_built_in_name(spec.name) or (known and known.spec != spec):
            raise InputError(f"Two backbones are named {spec.name}. Give yours another name.")
        self.backbones[spec.name] = known or OwnBackbone(spec, _sources(spec.model, file))
        texts_as_imported(self.backbones[spec.name].sources)  # So that an edit is noticed.


def take_up_edits() -> None:
    """Later registries get their specs from the user's modules as they now are."""
    if reload_if_edited():
        _from_code.cache_clear()
        _from_entry_points.cache_clear()


def method_spec(name: str) -> MethodSpec:
    """A shipped method's spec, to build a variant on with `dataclasses.replace`."""
    specs = {spec.name: spec for spec in shipped_specs()}
    check_choice(name, specs, "There is no shipped method", "The methods")
    return specs[name]


def _sources(model: str, file: CodeFile | None) -> dict[Path, str]:
    # A `--code` file may give an installed model a new spec.
    sources = (
        installed_sources(model.partition(":")[0]) if not model.startswith(LOOSE_MODULE) else {}
    )
    if file:
        sources = loose_sources(Path(file.path), file.source) | sources
    if not sources:
        raise InputError(f"The model {model} is in no module that can be imported.")
    return sources


@cache
def shipped_specs() -> list[MethodSpec]:
    folders = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = [f"{__package__}.{folder.name}.settings" for folder in folders if folder.ispkg]
    return [
        importlib.import_module(name).SPEC for name in modules if importlib.util.find_spec(name)
    ]


@cache
def _from_entry_points(kind: str, spec_class: type[S]) -> list[S]:
    specs = []
    for entry in importlib.metadata.entry_points(group=f"vcl.{kind}s"):
        try:
            spec = entry.load()
        except Exception as error:
            raise InputError(f"The {kind} plug-in {entry.value} does not load: {error}") from error
        if not isinstance(spec, spec_class):
            raise InputError(
                f"The {kind} plug-in {entry.value} is not a vcl.{spec_class.__name__}."
            )
        specs.append(spec)
    return specs


@cache
def _from_code(file: CodeFile) -> list[MethodSpec | BackboneSpec]:
    module = ModuleType(f"{LOOSE_MODULE}{text_hash(file.source)}")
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
    specs = [it for it in vars(module).values() if isinstance(it, MethodSpec | BackboneSpec)]
    if not specs:
        raise InputError(
            f"{file.path} defines no method or backbone. "
            "Assign a vcl.MethodSpec or a vcl.BackboneSpec to a name in it."
        )
    for spec in specs:
        if ":" not in spec.model and not hasattr(module, spec.model):
            kind = "class" if isinstance(spec, MethodSpec) else "function"
            raise InputError(f"{file.path} has no {kind} {spec.model}, which {spec.name} names.")
    return [
        spec if ":" in spec.model else replace(spec, model=f"{module.__name__}:{spec.model}")
        for spec in specs
    ]
