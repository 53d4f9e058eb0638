"""Which file each listed video is."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from vcl.data.class_names import spelling_key
from vcl.data.importers.file_names import parent, source_group, stem, youtube_id
from vcl.data.importers.listing import ListedVideo, Listing
from vcl.errors import InputError

_WITH_TIMES = re.compile(r"(.{11})_\d+_\d+")
_ABSOLUTE = re.compile(r"/|\.\./|\w+:/")


@dataclass
class Matches:
    found: dict[str, ListedVideo] = field(default_factory=dict)
    """By path."""
    missing: list[ListedVideo] = field(default_factory=list)
    copies: list[list[str]] = field(default_factory=list)
    """Where several files fit one video. The first of each was taken."""
    repeats: int = 0
    """Lines that say again what another line says."""


def match_files(listing: Listing, root: str, paths: Sequence[str]) -> Matches:
    index = _PathIndex(root, paths) if listing.by_path else _NameIndex(listing, paths)
    matches = Matches()
    for entry in listing.entries:
        candidates = index.candidates(entry)
        if not candidates:
            matches.missing.append(entry)
            continue
        path = candidates[0]
        if earlier := matches.found.get(path):
            _check_agreement(path, earlier, entry)
            matches.repeats += 1
            continue
        matches.found[path] = entry._replace(group=entry.group or source_group(entry.name))
        if len(candidates) > 1:
            matches.copies.append(candidates)
    return matches


def _check_agreement(path: str, first: ListedVideo, second: ListedVideo) -> None:
    if (first.label, first.subset) != (second.label, second.subset):
        raise InputError(
            f"The annotations list {path} twice: as {first.label!r} in {first.subset}, and as "
            f"{second.label!r} in {second.subset}. Keep one, and name only one split's lists."
        )


def _fold(name: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


class _PathIndex:
    """Finds a path under the root, though it was written on another machine."""

    def __init__(self, root: str, paths: Sequence[str]) -> None:
        self.root = root
        self.root_name = _fold(root.rpartition("/")[2])
        self.exact = set(paths)
        self.folded: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self.folded[_fold(path)].append(path)

    def candidates(self, entry: ListedVideo) -> list[str]:
        written = entry.name.removeprefix(f"{self.root}/")
        if written in self.exact:
            return [written]
        written = written.replace("\\", "/")
        parts = [part for part in written.split("/") if part not in ("", ".")]
        # An absolute path starts with folders above the root, and a relative one may name the root.
        names_root = bool(parts) and _fold(parts[0]) == self.root_name
        for start in range(len(parts) if _ABSOLUTE.match(written) else 1 + names_root):
            path = "/".join(parts[start:])
            if found := [path] if path in self.exact else self.folded.get(_fold(path)):
                return found
        return []


class _NameIndex:
    """Finds a video by its name or its YouTube id, in any folder and any container."""

    def __init__(self, listing: Listing, paths: Sequence[str]) -> None:
        self.classes = {spelling_key(entry.label) for entry in listing.entries}
        self.files: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            name = _fold(stem(path))
            self.files[name].append(path)
            if timed := _WITH_TIMES.fullmatch(name):
                self.files[timed[1]].append(path)

    def candidates(self, entry: ListedVideo) -> list[str]:
        name = stem(entry.name)
        video_id = youtube_id(name)
        paths = self.files.get(_fold(name)) or self.files.get(_fold(video_id or name), [])
        own = [path for path in paths if spelling_key(parent(path)) == spelling_key(entry.label)]
        if own:
            paths = own
        elif not video_id:
            # A namesake in another class's folder is another video.
            paths = [path for path in paths if spelling_key(parent(path)) not in self.classes]
        return [path for path in paths if stem(path) == name] or paths
