"""Copies of many markers in one file, which spare an object store's readers a request each.

A copy counts only while the marker's ETag is the one that it was made at. A folder has no ETags,
and is quick to read anyway, so it has no index.
"""

import contextlib
import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping

from vcl.store import paths
from vcl.store.store import Store

WORTHWHILE = 100
"""Markers. Fewer are read one by one."""


def read_index(store: Store, etags: Mapping[str, str | None]) -> dict[str, bytes]:
    """The content of those markers in `etags` that have a current copy."""
    if not any(etags.values()):
        return {}
    names, current = store.files.names(paths.INDEX, pattern=paths.INDEX_NAME), {}
    for pack in store.files.read_many([f"{paths.INDEX}/{name}" for name in names]):
        # An index only holds copies, so a damaged one costs nothing but requests.
        with contextlib.suppress(ValueError, EOFError, gzip.BadGzipFile, zlib.error):
            for key, text in json.loads(gzip.decompress(pack)).items():
                name, _, etag = key.partition("@")
                # The first release kept no ETag. On S3 it is usually the content's MD5.
                if etags.get(name) == (etag or hashlib.md5(text.encode()).hexdigest()):
                    current[name] = text.encode()
    return current


def write_index(store: Store, etags: Mapping[str, str | None]) -> None:
    """Pack the markers that have no current copy."""
    indexed = read_index(store, etags)
    loose = [name for name, etag in etags.items() if etag and name not in indexed]
    if len(loose) >= WORTHWHILE:
        keys = {f"{paths.DONE}/{name}": f"{name}@{etags[name]}" for name in loose}
        packed = {
            keys[path]: content.decode(errors="replace")
            for path, content in store.files.read_present(list(keys)).items()
        }
        store.files.write(paths.new_index(), gzip.compress(json.dumps(packed).encode()))
