"""A cluster config as Ray or kubectl will read it, with the line of each field."""

import re
from pathlib import Path
from typing import Any

import yaml

from vcl.errors import InputError
from vcl.planning.yaml_reader import Mapping, Origin, read_yaml

Problem = tuple[str | int, str]
"""A field's name or a line, and a message."""

RAY_CLUSTER = "spec.rayClusterSpec"
_DOCUMENT_START = re.compile(r"^(?=---\s)", re.MULTILINE)
_RAY_JOB = re.compile(r"^kind: *['\"]?RayJob", re.MULTILINE)


class ClusterConfig:
    """`fields` holds every value by its full name, such as `provider.worker_ips[0]`."""

    def __init__(self, path: str) -> None:
        self.path, self.text = path, _read_text(path)
        # A RayJob may share its file with other objects. The padding keeps its line numbers.
        document = next(filter(_RAY_JOB.search, _DOCUMENT_START.split(self.text)), self.text)
        padded = "\n" * self.text.count("\n", 0, self.text.index(document)) + document
        self.other_documents = self.text.replace(document, "")
        self.fields: dict[str, Any] = {}
        self._origins: dict[str, Origin] = {}
        self._index("", read_yaml(padded, path), Origin(path))
        self.values = _load(padded, path)
        if not isinstance(self.values, dict):
            raise InputError(f"{path} is not a cluster config. Start from a file in clusters/.")
        self.is_kubernetes = "apiVersion" in self.values or "kind" in self.values
        self.is_cloud = self.fields.get("provider.type") in ("aws", "gcp", "azure", "aliyun")

    def find(self, name: str, value: str = "") -> dict[str, str]:
        """The single values, as text, that match both regular expressions."""
        return {
            field: str(content)
            for field, content in self.fields.items()
            if not isinstance(content, dict | list)
            if re.search(name, field) and re.search(value, str(content))
        }

    def origin(self, place: str | int) -> Origin:
        """For a field that is absent, its nearest parent's."""
        if isinstance(place, int):
            return Origin(self.path, place)
        return self._origins.get(place) or self.origin(place.rpartition(".")[0])

    def _index(self, name: str, value: Any, origin: Origin) -> None:
        self.fields[name], self._origins[name] = value, origin
        if isinstance(value, Mapping):
            for key, item in value.items():
                self._index(f"{name}.{key}" if name else key, item, value.origins[key])
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self._index(f"{name}[{index}]", item, origin)


def _read_text(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the cluster config {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8, so Ray cannot read it. Save it as UTF-8."
        ) from error


def _load(text: str, path: str) -> Any:
    """Ray's own reader, which is stricter about blanks than vcl's, and takes `010` for eight."""
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", error)
        raise Origin(path, mark and mark.line + 1).error(
            f"Ray cannot read this: {cause}."
        ) from error
