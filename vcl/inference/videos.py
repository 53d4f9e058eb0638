"""The videos that `vcl predict` is given, found and checked as an import does it."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from vcl.credentials import redact
from vcl.data.decode import TIME_LIMIT
from vcl.data.frame_files import FrameFiles
from vcl.data.importers.file_names import is_video
from vcl.data.importers.walk import find_videos
from vcl.data.probe import Footage, probe_videos
from vcl.data.video import Excluded, Video
from vcl.errors import InputError
from vcl.store.files import absolute_url, is_local

MAX_VIDEOS = 1_000_000
MAX_EXAMPLES = 10_000
_FAULTS_SHOWN = 3


@dataclass(frozen=True)
class ListedFile:
    name: str
    """As the user would know it."""
    root: str
    path: str
    frames: FrameFiles | None = field(default=None, compare=False)
    """Those of a frame folder."""


class NewVideo(NamedTuple):
    name: str
    root: str
    video: Video


def list_videos(locations: Sequence[str]) -> list[ListedFile]:
    """In the order given. A folder stands for all videos under it."""
    files = []
    for location in locations:
        url = absolute_url(location)
        if os.path.isdir(url) if is_local(url) else not is_video(urlsplit(url).path):
            files += _under(location)
        elif is_local(url):
            # One root for all local files, so that they are decoded side by side.
            files.append(ListedFile(location, "/", url.lstrip("/")))
        else:
            # A token serves only its own URL.
            files.append(ListedFile(redact(location), url, ""))
    if not 1 <= len(files) <= MAX_VIDEOS:
        raise InputError(f"Give from 1 to {MAX_VIDEOS:,} videos, not {len(files):,}.")
    return files


def list_examples(folder: str) -> dict[str, list[ListedFile]]:
    """By class, in sorted order."""
    files, shown = _under(folder), redact(folder)
    if len(files) > MAX_EXAMPLES:
        raise InputError(f"{shown} has {len(files):,} examples. The limit is {MAX_EXAMPLES:,}.")
    by_class = defaultdict(list)
    for file in files:
        name, inside, _ = file.path.partition("/")
        if not inside:
            raise InputError(
                f"{file.name} is in no class's folder. Examples are FOLDER/class/video."
            )
        by_class[unicodedata.normalize("NFC", name)].append(file)
    if len(by_class) < 2:
        raise InputError(f"{shown} has examples of one class. Give two subfolders or more.")
    return dict(sorted(by_class.items()))


def check_videos(files: Sequence[ListedFile]) -> dict[ListedFile, NewVideo]:
    """Decodes each in full, since a clip's frames are chosen by the video's true length."""
    paths: dict[str, dict[str, Footage]] = defaultdict(dict)
    for file in files:
        paths[file.root][file.path] = Footage(file.path, file.frames)
    verdicts = {
        (root, verdict.path): verdict
        for root, under in paths.items()
        for verdict in probe_videos(
            root, [*under.values()], workers=decoders(), time_limit=TIME_LIMIT
        )
    }
    videos, faults = {}, []
    for file in files:
        if isinstance(verdict := verdicts[file.root, file.path], Excluded):
            faults.append(f"{file.name} ({verdict.reason})")
        else:
            videos[file] = NewVideo(file.name, file.root, verdict)
    if faults:
        more = len(faults) - _FAULTS_SHOWN
        listed = ", ".join(faults[:_FAULTS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
        raise InputError(f"Cannot read {listed}.")
    return videos


def decoders() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _under(folder: str) -> list[ListedFile]:
    root, shown = absolute_url(folder), redact(folder).rstrip("/")
    if is_local(root) and not os.path.isdir(root):
        raise InputError(f"{shown} is not a folder.")
    found = find_videos(root)
    for path, fault in found.faults.items():
        raise InputError(f"Cannot read {shown}/{path} ({fault}).")
    return [
        ListedFile(f"{shown}/{path}", root, path, found.frame_folders.get(path))
        for path in found.videos
        # Neither optical flow, nor a frame folder's preview.
        if path not in found.flow_folders and path.rpartition("/")[0] not in found.frame_folders
    ]
