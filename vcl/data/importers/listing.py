"""What a format is given, and what it returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vcl.data.importers.annotations import AnnotationFile, find_annotations
from vcl.data.video import Excluded
from vcl.errors import InputError


class ListedVideo(NamedTuple):
    """One video, as the annotations know it."""

    name: str
    """A path, a file name or an id."""
    label: str
    subset: str
    group: str | None = None


@dataclass(frozen=True)
class Listing:
    entries: list[ListedVideo]
    by_path: bool = False
    """Names are paths under the root. Otherwise a file is found by its name, in any folder."""
    class_split: dict[str, list[str]] = field(default_factory=dict)
    tasks: list[list[str]] = field(default_factory=list)
    excluded: list[Excluded] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Source:
    """What the user has."""

    name: str = ""
    root: str = ""
    paths: Sequence[str] = ()
    """The video files under the root."""
    annotations: Sequence[str] = ()
    """Files or folders, as paths or URLs."""
    split: int = 1
    """Which of the three official splits of UCF101 or HMDB51."""

    def annotation_files(self, pattern: str, wanted: str) -> list[AnnotationFile]:
        """Each file that the user named, and those in named folders that fit the pattern."""
        if not self.annotations:
            raise InputError(f"This format needs {wanted}. Name their folder with --annotations.")
        fits = re.compile(pattern, re.IGNORECASE)
        files = {f.url: f for url in self.annotations for f in find_annotations(url, fits, wanted)}
        return list(files.values())
