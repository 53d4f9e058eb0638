"""Copies of this machine's files in the store, for nodes that cannot see them."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

from vcl.store.store import Store


def uploaded(store: Store, setting: Any) -> Any:
    """The URL of a copy, if the setting is the absolute path of a file. Otherwise the setting."""
    if isinstance(setting, str) and os.path.isabs(setting) and os.path.isfile(setting):
        return _upload(setting, os.stat(setting).st_mtime_ns, store.url)
    return setting


@cache
def _upload(path: str, modified: int, store_url: str) -> str:
    store, content = Store(store_url, retry_seconds=60), Path(path).read_bytes()
    target = f"uploads/{hashlib.sha256(content).hexdigest()}/{Path(path).name}"
    if not store.files.exists(target):
        store.initialise()
        store.files.write(target, content)
    return f"{store_url}/{target}"
