"""A folder on any fsspec filesystem, with atomic writes, exclusive creation and retries."""

import contextlib
import errno
import functools
import logging
import os
import posixpath
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from vcl.errors import InputError, StorageError, import_extra

T = TypeVar("T")
log = logging.getLogger(__name__)

OUTAGE_SECONDS = 120.0
"""How long a step retries a failed request before it gives up."""

_EXTRAS = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}
_PARTIAL = ".partial-"
_PERMANENT_ERRORS = (FileNotFoundError, FileExistsError, PermissionError)
_PERMANENT_CODES = {errno.ENOSPC, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG}


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def absolute_url(url: str | os.PathLike[str], base: str | None = None) -> str:
    """A URL that means the same in every working directory. `base` is a folder or its URL."""
    url = os.fspath(url)
    if not is_local(url):
        return url.rstrip("/")
    path = os.path.expanduser(url.removeprefix("file://"))
    if base is not None and not is_local(base) and not os.path.isabs(path):
        # An object store takes `..` for a name.
        scheme, _, folder = base.partition("://")
        return f"{scheme}://{posixpath.normpath(f'{folder}/{path}')}"
    return os.path.abspath(os.path.join(base or "", path))


def read_url(url: str) -> bytes:
    """The content of one file, given by path or URL."""
    return Files(url).read("")


class Files:
    """The files under one URL. Paths are relative to it, "" is the URL itself, and none is a glob.

    A failed request is repeated for `retry_seconds`: commands give up soon, and steps wait out an
    outage. Missing files raise `FileNotFoundError`, and outages `StorageError`.
    """

    def __init__(self, url: str | os.PathLike[str], retry_seconds: float = 2.0) -> None:
        self.url = absolute_url(url)
        self.retry_seconds = retry_seconds
        self.local = is_local(self.url)
        self.fs, root = (LocalFileSystem(), self.url) if self.local else _connect(self.url)
        self._root = root.rstrip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self.url, self.retry_seconds)

    def locate(self, path: str) -> str:
        """The path as `self.fs` knows it."""
        return f"{self._root}/{path}" if path else self._root or "/"

    def read(self, path: str) -> bytes:
        if self.local:
            return self._retry(Path(self.locate(path)).read_bytes)
        return self._retry(lambda: self.fs.cat_file(self.locate(path)))

    def read_many(self, paths: Sequence[str]) -> list[bytes]:
        if self.local or len(paths) < 2:
            return [self.read(path) for path in paths]
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(self.read, paths))

    def size(self, path: str) -> int:
        if self.local:
            return self._retry(lambda: os.path.getsize(self.locate(path)))
        return self._retry(lambda: self.fs.size(self.locate(path)))

    def exists(self, path: str) -> bool:
        try:
            self._retry(lambda: self.fs.info(self.locate(path)))
        except FileNotFoundError:
            return False
        return True

    def names(self, folder: str, prefix: str = "") -> list[str]:
        """The sorted names directly in a folder. A missing folder is empty."""
        try:
            if self.local:
                names = self._retry(lambda: os.listdir(self.locate(folder)))
            else:
                paths = self._retry(lambda: self._list_remote(self.locate(folder), prefix))
                names = [path.rstrip("/").rpartition("/")[2] for path in paths]
        except FileNotFoundError:
            return []
        return sorted(
            name for name in names if name.startswith(prefix) and not name.startswith(_PARTIAL)
        )

    def write(self, path: str, content: bytes) -> None:
        """Write a file. Readers see all of it or none of it."""
        if self.local:
            self._retry(lambda: self._publish(path, content, os.replace))
        else:
            self._retry(lambda: self.fs.pipe_file(self.locate(path), content))

    def create(self, path: str, content: bytes) -> bool:
        """Write a file unless it exists, and say whether it now holds `content`."""
        try:
            if self.local:
                self._retry(lambda: self._publish(path, content, _link_new))
            else:
                self._retry(lambda: self._create_remote(self.locate(path), content))
        except FileExistsError:
            # A request whose reply was lost finds its own write when it is repeated.
            return self.read(path) == content
        return True

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._retry(lambda: self.fs.rm_file(self.locate(path)))

    def _list_remote(self, folder: str, prefix: str) -> list[str]:
        if prefix and "s3" in self.fs.protocol:
            below = (path[len(folder) + 1 :] for path in self.fs.find(folder, prefix=prefix))
            return list({path.partition("/")[0] for path in below})
        return [path for path in self.fs.ls(folder, detail=False) if path.rstrip("/") != folder]

    def _create_remote(self, target: str, content: bytes) -> None:
        try:
            self.fs.pipe_file(target, content, mode="create")
        except OSError as error:
            # S3 servers differ in the error that the loser of a race gets.
            if self.fs.exists(target):
                raise FileExistsError(target) from error
            raise

    def _publish(self, path: str, content: bytes, rename: Callable[[Path, Path], None]) -> None:
        target = Path(self.locate(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(_PARTIAL + uuid.uuid4().hex)
        try:
            partial.write_bytes(content)
            rename(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def _retry(self, request: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + self.retry_seconds, 0.2
        while True:
            try:
                return request()
            except _PERMANENT_ERRORS:
                raise
            # Each filesystem lets its own client's exceptions through, and they share no base.
            except Exception as error:
                permanent = getattr(error, "errno", None) in _PERMANENT_CODES
                if permanent or time.monotonic() + pause > deadline:
                    raise StorageError(f"Cannot use {self.url}: {error}") from error
                log.info("Retrying a request to %s after: %s", self.url, error)
                time.sleep(pause)
                pause = min(2 * pause, 5.0)


def _link_new(partial: Path, target: Path) -> None:
    try:
        os.link(partial, target)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        # exFAT and bucket mounts have no hard links. This is exclusive, though not atomic.
        with target.open("xb") as file:
            file.write(partial.read_bytes())


def _connect(url: str) -> tuple[Any, str]:
    scheme = url.partition("://")[0]
    if scheme in _EXTRAS:
        import_extra(*_EXTRAS[scheme], purpose=url)
    try:
        if scheme == "s3":
            settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
            return _s3_client(os.getpid(), settings), url.removeprefix("s3://")
        # A cached listing would hide other processes' writes.
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {url}: {error}") from error


@functools.cache
def _s3_client(process: int, settings: frozenset[tuple[str, str]]) -> Any:
    """One for each value of the arguments. fsspec's own cache would outlive a new endpoint."""
    client = fsspec.filesystem(
        "s3",
        skip_instance_cache=True,
        use_listings_cache=False,
        max_concurrency=1,  # With more, each read first asks for the size: twice the requests.
        config_kwargs={
            "connect_timeout": 4,
            "read_timeout": 30,
            "retries": {"total_max_attempts": 1},
            "max_pool_connections": 32,
        },
    )
    client.retries = 1  # `Files` retries, for as long as its caller allows.
    return client
