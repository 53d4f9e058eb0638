"""Every file of a store, with its size and age, from one listing."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from vcl.store import paths
from vcl.store.store import Store

_OF_ATTEMPT = re.compile(paths.OF_ATTEMPT_PATH, re.S)


@dataclass(frozen=True)
class StoredFile:
    path: str
    size: int
    modified: float

    @property
    def kind(self) -> str:
        return next(kind for kind, pattern in paths.KINDS_OF_FILE.items() if self.matches(pattern))

    def matches(self, pattern: str) -> bool:
        return re.fullmatch(pattern, self.path, re.S) is not None


class Inventory:
    def __init__(self, store: Store) -> None:
        store.check_exists()
        self.time = time.time()
        self.files = [
            StoredFile(path, details["size"], _modified(details))
            for path, details in store.files.walk()
        ]
        self.attempts: dict[str, dict[str, list[StoredFile]]] = {}
        """By step and attempt: the files in its folder, and its flags."""
        for file in self.files:
            if match := _OF_ATTEMPT.fullmatch(file.path):
                self.attempts.setdefault(match[1], defaultdict(list))[match[2]].append(file)

    def of_steps(self, step_ids: Iterable[str]) -> list[StoredFile]:
        attempts = (self.attempts.get(step_id, {}) for step_id in step_ids)
        return [file for each in attempts for files in each.values() for file in files]

    def by_folder(self, parent: str) -> dict[str, list[StoredFile]]:
        """The files under each folder in `parent`, by the folder's name."""
        folders = defaultdict(list)
        for file in self.files:
            if file.path.startswith(f"{parent}/"):
                folders[file.path.split("/")[1]].append(file)
        return folders


def total_size(files: Iterable[StoredFile]) -> int:
    return sum(file.size for file in files)


def _modified(details: dict[str, Any]) -> float:
    """Where a filesystem does not say, a file counts as new, so nothing takes it for abandoned."""
    when = details.get("LastModified") or details.get("mtime")
    if isinstance(when, datetime):
        return when.timestamp()
    return when if isinstance(when, int | float) else time.time()
