"""Files of weights, on any filesystem."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from vcl.errors import InputError, StorageError
from vcl.store.files import Files

_CHUNK = 16 << 20


def content_hash(url: str) -> str:
    """The file's SHA-256. It is read again only when its size or date changes."""
    file = Files(url)
    try:
        details = file.fs.info(file.locate(""))
        if details["type"] == "directory":
            raise InputError(
                f"backbone.weights is {url}, which is a folder. Name the checkpoint file in it.",
                key="backbone.weights",
            )
        return _hash(file.url, version=str(details))
    except FileNotFoundError as error:
        raise InputError(
            f"backbone.weights is {url}, which does not exist. "
            "Give the path or URL of a checkpoint file.",
            key="backbone.weights",
        ) from error
    except PermissionError as error:
        raise InputError(f"Cannot read {url}: {error}", key="backbone.weights") from error
    except InputError:
        raise
    # Each filesystem lets its own client's exceptions through, and they share no base.
    except Exception as error:
        raise StorageError(f"Cannot read the weights at {url}: {error}") from error


@contextmanager
def local_copy(url: str) -> Iterator[str]:
    """The path of the file on this machine. A remote one is fetched into a temporary folder."""
    file = Files(url)
    if file.local:
        yield file.url
        return
    with tempfile.TemporaryDirectory(prefix="vcl-weights-") as folder:
        # The suffix tells open_clip the format.
        copy = Path(folder, "weights" + PurePosixPath(urlsplit(url).path).suffix)
        try:
            with file.fs.open(file.locate("")) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target, _CHUNK)
        except Exception as error:
            raise StorageError(f"Cannot read the weights at {url}: {error}") from error
        yield str(copy)


@lru_cache(maxsize=64)
def _hash(url: str, version: str) -> str:
    file = Files(url)
    with file.fs.open(file.locate("")) as source:
        return hashlib.file_digest(source, "sha256").hexdigest()
