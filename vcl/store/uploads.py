"""Copies of this machine's files in the store, for nodes that cannot see them."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from vcl.store import paths
from vcl.store.files import OUTAGE_SECONDS
from vcl.store.store import Store, checksum_of


def uploaded(store: Store, setting: Any) -> Any:
    """The URL of a copy, if the setting is the absolute path of a file. Otherwise the setting."""
    if isinstance(setting, str) and os.path.isabs(setting) and os.path.isfile(setting):
        return _upload(setting, os.stat(setting).st_mtime_ns, store.url)
    return setting


@cache
def _upload(path: str, modified: int, store_url: str) -> str:
    stored = upload(Store(store_url, OUTAGE_SECONDS), Path(path).name, Path(path).read_bytes())
    return f"{store_url}/{stored}"


def upload(store: Store, name: str, content: bytes) -> str:
    """Returns its path in the store. The same content is stored once."""
    path = paths.upload(checksum_of(content), name)
    if not store.files.exists(path):
        store.initialise()
        store.files.write(path, content)
    return path
