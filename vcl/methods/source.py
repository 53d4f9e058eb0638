"""The source that a method's numbers depend on, found without importing it."""

import ast
import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType

_METHODS = Path(__file__).parent
# What every method stands on, and so no part of any one.
_INTERFACE = {_METHODS / f"{name}.py" for name in ("__init__", "interface", "spec", "registry")}


_first_texts: dict[Path, str] = {}


def installed_sources(module: str) -> dict[Path, str]:
    """The files of the module's folder, then all they import of their package or of methods."""
    path = _locate(module)
    if path is None:
        return {}
    files = sorted(path.parent.glob("*.py")) if "." in module else [path]
    package = module.rpartition(".")[0]
    top_package = path.parents[module.count(".") - 1] if package else None
    return _with_imports({file: (read_source(file), package) for file in files}, top_package)


def loose_sources(path: Path, source: str) -> dict[Path, str]:
    """A `--code` file, then all that it imports from its own folder or of other methods."""
    return _with_imports({path: (source, "")}, path.parent)


@cache
def is_built_in(path: Path) -> bool:
    return path.is_relative_to(_METHODS)


def texts_as_imported(sources: Mapping[Path, str]) -> dict[Path, str]:
    """A module keeps running as it was imported, however its file has changed since."""
    for path, text in sources.items():
        if _first_texts.setdefault(path, text) != text and str(path) not in _imported_modules():
            _first_texts[path] = text
    return {path: _first_texts[path] for path in sources}


def reload_if_edited() -> bool:
    """The user's modules. Workers import them afresh, so a plan must not have their old values."""
    own = {str(path) for path in _first_texts if not path.is_relative_to(_METHODS.parent)}
    modules = {Path(file): module for file, module in _imported_modules().items() if file in own}
    texts = {path: read_source(path) for path in modules if path.exists()}
    if texts.items() <= _first_texts.items():
        return False
    for path, text in texts.items():
        # The step that needs it meets the error again, and reports it.
        with contextlib.suppress(Exception):
            importlib.reload(modules[path])
            _first_texts[path] = text
    return True


def _imported_modules() -> dict[str, ModuleType]:
    """By file, each after those that it imports."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    # A `--code` file has no spec, and is run again whenever its text changes.
    return {str(module.__spec__.origin): module for module in modules if module.__spec__}


def _with_imports(first: dict[Path, tuple[str, str]], folder: Path | None) -> dict[Path, str]:
    """`first` has each file's text and package."""
    imported: dict[Path, str] = {}
    waiting = list(first.values())
    # Every step asks for its sources several times, and most of the cost is in locating modules.
    prefix = f"{__package__}." if folder == _METHODS.parent else ""
    locate = cache(_locate)
    while waiting:
        for module in _imported_names(*waiting.pop()):
            path = locate(module) if module.startswith(prefix) else None
            if path is None or path in first or path in imported or path in _INTERFACE:
                continue
            if is_built_in(path) or (folder and _is_under(path, folder)):
                imported[path] = read_source(path)
                package = module if path.name == "__init__.py" else module.rpartition(".")[0]
                waiting.append((imported[path], package))
    # In the order of their texts, since their paths differ from machine to machine.
    return {path: text for path, (text, _) in first.items()} | dict(
        sorted(imported.items(), key=lambda it: it[1])
    )


def _is_under(path: Path, folder: Path) -> bool:
    """A virtual environment or a checkout of vcl beside the user's code is not their code."""
    if not path.is_relative_to(folder) or path.is_relative_to(_METHODS.parent):
        return False
    return not {"site-packages", "dist-packages", "lib"} & set(path.relative_to(folder).parts)


@lru_cache(maxsize=1024)
def _imported_names(source: str, package: str) -> list[str]:
    return list(dict.fromkeys(_imports(source, package)))


def _imports(source: str, package: str) -> Iterator[str]:
    """Every name that may be a module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
        # A variant reaches the method that it builds on without an import.
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("method_spec"):
            names = (it.value for it in ast.walk(node) if isinstance(it, ast.Constant))
            yield from (f"{__package__}.{it}.model" for it in names if isinstance(it, str))


def _locate(module: str) -> Path | None:
    top, *below = module.split(".")
    # Asked for a submodule, `find_spec` would import its package.
    found = importlib.util.find_spec(top) if top != "__main__" else None
    if found is None:
        return None
    if not below:
        return Path(found.origin) if found.origin and found.origin.endswith(".py") else None
    # Most names are not modules, and a `Path` takes longer to make than to look for.
    places = [os.path.join(folder, *below) for folder in found.submodule_search_locations or []]
    candidates = (place + ending for place in places for ending in ("/__init__.py", ".py"))
    return next(map(Path, filter(os.path.isfile, candidates)), None)


def read_source(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes())
