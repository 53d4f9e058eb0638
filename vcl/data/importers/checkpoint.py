"""An import's checkpoint: the videos that it has decoded so far."""

import contextlib
import time
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from vcl.data.video import Video
from vcl.store import paths
from vcl.store.store import Store

_SECONDS_BETWEEN_WRITES = 10.0


class _Page(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    root: str
    videos: list[tuple[str, Video]]
    """Each after its file's stamp."""


class Checkpoint:
    """Exclusions are not kept, so a video that ran out of time gets another try on resuming."""

    def __init__(self, store: Store, name: str, root: str, stamps: Mapping[str, str]) -> None:
        self._files = store.files
        self._name = name
        self._root = root
        self._stamps = stamps
        self._pending: list[Video] = []
        self._written = time.monotonic()

    def load(self) -> list[Video]:
        """The videos checked earlier whose files have not changed since."""
        videos = {}
        for content in self._files.read_many(self._pages()):
            # A damaged page only costs the time to decode its videos again.
            with contextlib.suppress(ValueError):
                page = _Page.model_validate_json(content)
                for stamp, video in page.videos if page.root == self._root else []:
                    if self._stamps.get(video.path) == stamp:
                        videos[video.path, video.start, video.end] = video
        return list(videos.values())

    def add(self, video: Video) -> None:
        self._pending.append(video)
        if time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            videos = [(self._stamps[video.path], video) for video in self._pending]
            page = _Page(root=self._root, videos=videos).model_dump_json().encode()
            self._files.write(paths.new_import_page(self._name), page)
        self._pending, self._written = [], time.monotonic()

    def clear(self) -> None:
        for page in self._pages():
            self._files.delete(page)

    def _pages(self) -> list[str]:
        return self._files.paths(paths.import_folder(self._name))
