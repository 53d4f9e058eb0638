"""A cluster config as Ray or kubectl will read it, with the line of each key."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from vcl.config.text import decode_text
from vcl.errors import InputError
from vcl.planning.yaml_reader import MAX_BYTES, Mapping, Origin, read_yaml

Keys = tuple[Any, ...]
"""The way from the top of the file to a value: names, and indices into lists."""

_DOCUMENT_START = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)


@dataclass(frozen=True)
class Problem:
    place: Keys | int
    """Keys, or a line."""
    message: str


@dataclass(frozen=True)
class ClusterConfig:
    path: str
    text: str
    values: dict[str, Any]
    lines: Mapping
    companions: list[Any]
    """A Kubernetes file's other objects."""

    @property
    def is_kubernetes(self) -> bool:
        return _is_kubernetes(self.values)

    def get(self, *keys: Any, default: Any = None) -> Any:
        """The default also stands in for a value of another type, which the schema reports."""
        value: Any = self.values
        for key in keys:
            try:
                value = value[key] if isinstance(value, dict | list) else None
            except (LookupError, TypeError):
                return default
        return value if default is None or isinstance(value, type(default)) else default

    def strings(self, *keys: Any) -> Iterator[tuple[Keys, str]]:
        """Each text at or below these keys."""
        value = self.get(*keys)
        if isinstance(value, str):
            yield keys, value
        elif isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield from self.strings(*keys, key)

    def origin(self, place: Keys | int) -> Origin:
        """For a key that is absent, its nearest parent's."""
        if isinstance(place, int):
            return Origin(self.path, place)
        origin, value = Origin(self.path), self.lines
        for key in place:
            if isinstance(value, Mapping) and key in value:
                origin = value.origins[key]
            elif not (isinstance(value, list) and isinstance(key, int) and key < len(value)):
                break
            value = value[key]
        return origin


def dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if type(key) is int else f".{key}" for key in keys).lstrip(".")


def read_config(path: str) -> ClusterConfig:
    text = _read_text(path)
    documents, line = [], 0
    for part in _DOCUMENT_START.split(text):
        # The padding keeps the line numbers.
        padded, line = "\n" * line + part, line + part.count("\n")
        lines = read_yaml(padded, path)
        if lines is not None:
            documents.append((_load(padded, path), lines))
    if not documents or not all(isinstance(lines, Mapping) for _, lines in documents):
        raise InputError(f"{path} is not a cluster config. Start from a file in clusters/.")
    main = next((it for it in documents if it[0].get("kind") == "RayJob"), documents[0])
    if not _is_kubernetes(main[0]):
        _load(text, path)  # Ray takes one document, and not even an empty second.
    companions = [values for values, _ in documents if values is not main[0]]
    return ClusterConfig(path, text, *main, companions)


def _is_kubernetes(values: dict[str, Any]) -> bool:
    return "apiVersion" in values or "kind" in values


def _read_text(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the cluster config {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a cluster config.")
    # Ray opens the file itself, so a form that only vcl could read must not pass.
    try:
        readable = not content.removeprefix(codecs.BOM_UTF8).decode().count("\0")
    except UnicodeDecodeError:
        readable = False
    if not readable:
        raise InputError(f"{path} is not UTF-8, so Ray cannot read it. Save it as UTF-8.")
    if content.endswith(b"\x1a"):
        raise InputError(f"{path} ends in a Ctrl-Z character, which Ray cannot read. Delete it.")
    return decode_text(content)


def _load(text: str, path: str) -> Any:
    """Ray's own reader, which is stricter about blanks than vcl's, and takes `010` for eight."""
    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = ", ".join(filter(None, (error.context, error.problem)))
        mend = " Use spaces in place of tabs." if r"'\t'" in cause else ""
        if "\u00a0" in text:
            mend += " The file holds no-break spaces: replace them with plain ones."
        origin = Origin(path, mark.line + 1 if mark else None)
        raise origin.error(f"Ray cannot read this: {cause}.{mend}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"Ray cannot read {path}: {str(error).splitlines()[0]}.") from error
