"""Copies files from one store to another, and never overwrites one."""

import json
import re

from vcl.errors import InputError
from vcl.store import paths
from vcl.store.store import Store

_UPLOAD = re.compile(paths.UPLOAD_FOLDER_PATH.encode())


class FileCopier:
    def __init__(self, source: Store, target: Store) -> None:
        self.source, self.target = source, target
        self._uploads: set[str] = set()

    def copy(self, path: str, checksum: str | None = None) -> bool:
        """Says whether the target's file is now the same. With a checksum, it must be."""
        same = self.target.files.create(path, self.source.read(path, bytes, checksum))
        if checksum and not same:
            raise InputError(
                f"{self.target.url}/{path} differs from the file in {self.source.url}. "
                "Delete it, and repeat the command."
            )
        return same

    def with_uploads(self, record: bytes) -> bytes:
        """Copies the uploads that a JSON record names. Returns it with the URLs of the copies."""
        for checksum in {it.decode() for it in _UPLOAD.findall(record)} - self._uploads:
            folder = paths.upload_folder(checksum)
            for path in self.source.files.paths(folder, pattern=paths.UPLOAD_NAME):
                if not self.target.files.exists(path):
                    self.copy(path, checksum)
            self._uploads.add(checksum)
        return record.replace(_uploads_url(self.source), _uploads_url(self.target))


def _uploads_url(store: Store) -> bytes:
    """As a JSON string that starts with it does."""
    return json.dumps(f"{store.url}/{paths.UPLOADS}/", ensure_ascii=False)[:-1].encode()
