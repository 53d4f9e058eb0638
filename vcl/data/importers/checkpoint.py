"""An import's checkpoint: the videos that it has decoded so far."""

import contextlib
import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict

from vcl.data.manifests import FOLDER
from vcl.data.video import Video
from vcl.store.store import Store

_SECONDS_BETWEEN_WRITES = 10.0


class Checkpoint:
    """Exclusions are not kept, so a video that ran out of time gets another try on resuming."""

    def __init__(self, store: Store, name: str, root: str, stamps: Mapping[str, str]) -> None:
        self._files = store.files
        self._folder = f"{FOLDER}/{name}/checkpoints"
        self._root = root
        self._stamps = stamps
        self._pending: list[Video] = []
        self._written = time.monotonic()

    def load(self) -> dict[str, Video]:
        """By path, the videos checked earlier whose files have not changed since."""
        videos = {}
        for content in self._files.read_many(self._pages()):
            # A damaged page only costs the time to decode its videos again.
            with contextlib.suppress(ValueError, KeyError, TypeError):
                page = json.loads(content)
                for stamp, fields in page["videos"] if page["root"] == self._root else []:
                    if self._stamps.get(fields["path"]) == stamp:
                        videos[fields["path"]] = Video(**fields)
        return videos

    def add(self, video: Video) -> None:
        self._pending.append(video)
        if time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            videos = [(self._stamps[video.path], asdict(video)) for video in self._pending]
            page = json.dumps({"root": self._root, "videos": videos}).encode()
            self._files.write(f"{self._folder}/{uuid.uuid4().hex}.json", page)
        self._pending, self._written = [], time.monotonic()

    def clear(self) -> None:
        for page in self._pages():
            self._files.delete(page)

    def _pages(self) -> list[str]:
        return [f"{self._folder}/{name}" for name in self._files.names(self._folder)]
