"""Files of weights on any filesystem."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import urlsplit

from vcl.errors import InputError, StorageError
from vcl.store.files import Files

_CHUNK = 16 << 20


class MissingWeights(InputError):
    """There is no such file or folder, though a store may know what it held."""

    @classmethod
    def folder(cls, path: str | Path) -> Self:
        return cls(f"backbone.name is {path}, but there is no such folder.", key="backbone.name")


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
        raise MissingWeights(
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
        # The suffix tells the format.
        copy = Path(folder, "weights" + PurePosixPath(urlsplit(url).path).suffix)
        try:
            with _open(file) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target, _CHUNK)
        except Exception as error:
            raise StorageError(f"Cannot read the weights at {url}: {error}") from error
        yield str(copy)


@lru_cache(maxsize=64)
def _hash(url: str, version: str) -> str:
    with _open(Files(url)) as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def _open(file: Files) -> Any:
    # As one stream, since a web server need not serve ranges.
    options = {"block_size": 0} if file.url.startswith("http") else {}
    return file.fs.open(file.locate(""), **options)
