"""What a process inherits: its environment variables, and the folders that it imports from."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

_PACKAGE_HOME = str(Path(__file__).parents[1])


@contextlib.contextmanager
def environment(**variables: str | None) -> Iterator[None]:
    """Set these for a while, or with None unset them. A notebook gets its own values back."""
    before = {name: os.environ.get(name) for name in variables}
    _assign(variables)
    try:
        yield
    finally:
        _assign(before)


def _assign(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def step_environment() -> dict[str, str]:
    """For a process that runs steps. The user's own values come first."""
    defaults = {
        # A thread that spins while it waits halves a step's speed on a shared machine.
        "OMP_WAIT_POLICY": "passive",
        # Tune runs a step in a thread, whose own heap is too small to reuse a tensor's memory.
        "MALLOC_ARENA_MAX": "1",
    }
    # A step runs in a scratch folder, where a relative path would name another, empty cache.
    caches = {
        name: os.path.abspath(os.path.expanduser(folder))
        for name in ("VCL_CACHE", "HF_HOME", "HF_HUB_CACHE")
        if (folder := os.environ.get(name))
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | caches


def working_folders() -> list[str]:
    """What Python put on `sys.path` for the user's own modules: the script's folder, or this one.

    They also hold results and clones, where a `wandb/` or `open_clip/` would pass for the package.
    """
    asked = map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    here = {os.getcwd(), os.path.dirname(os.path.realpath(sys.argv[0]))}.difference(asked)
    return [*here.intersection(_searched_first(sys.path)), *[""] * sys.path.count("")]


def library_path() -> list[str]:
    """`sys.path` without the working folders, unless this vcl is a checkout that lies in one."""
    path = list(map(str, sys.path))
    for folder in working_folders():
        path.remove(folder)
    return path if _PACKAGE_HOME in path else [_PACKAGE_HOME, *path]


def uninstalled_checkout() -> list[str]:
    """The folder of this vcl, if a new process could not find it as it finds a library."""
    return [folder for folder in _searched_first(library_path()) if folder == _PACKAGE_HOME]


def library_environment() -> dict[str, str]:
    """For a `python -P` that runs vcl's own code."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(library_path())}


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For large imports, which spend a quarter of their time on collections that free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This makes the new objects old ones, which the next collections pass over.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def only_libraries() -> Iterator[None]:
    """For importing packages that try their optional dependencies, as pandas does."""
    before, libraries = list(sys.path), library_path()
    sys.path[:] = libraries
    try:
        with collector_paused():
            yield
    finally:
        # Ray adds a folder as it is imported.
        sys.path[:] = [folder for folder in sys.path if folder not in libraries] + before


def _searched_first(path: list[str]) -> Iterator[str]:
    """The folders before the standard library. An editable install comes after it."""
    return takewhile(lambda folder: folder != os.path.dirname(os.__file__), path)
