"""Arrays on a node's own disk, shared by all its processes and capped in size.

Nothing here is precious: an entry that is corrupt, evicted or cannot be written is a miss.
"""

import contextlib
import fcntl
import hashlib
import json
import logging
import math
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vcl.allocation import memory_limit
from vcl.errors import InputError
from vcl.store.mounts import in_memory, on_network_filesystem

log = logging.getLogger(__name__)

_DISK_SHARE = 0.5
_SHARED_DISK_BYTES = 50e9
_MEMORY_SHARE, _LARGEST_MEMORY_SHARE = 0.25, 0.5
_LOW_WATER = 0.9
_FREE_DISK_BYTES = 2 * 10**9
_ABANDONED_SECONDS = 600
_BLOCK = 4096


class NodeCache:
    """The least recently used entries go when `capacity` bytes are passed or the disk runs low."""

    def __init__(self, folder: str | os.PathLike[str], capacity: float = math.inf) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.capacity = capacity
        # Only this subfolder is ever cleaned, since the user may keep other things beside it.
        self._root = str(self.folder / "arrays-1")
        self._warned = False

    @classmethod
    def default(cls) -> "NodeCache":
        folder = Path(os.environ.get("VCL_CACHE") or "~/.cache/vcl").expanduser().absolute()
        if not (text := os.environ.get("VCL_CACHE_GB")):
            return cls(folder, _share_of_disk(folder))
        try:
            gigabytes = float(text)
        except ValueError:
            gigabytes = math.nan
        if not gigabytes >= 0:
            raise InputError(f"VCL_CACHE_GB is {text!r}. Set it to a number, such as 50 or 0.5.")
        ceiling = _LARGEST_MEMORY_SHARE * memory_limit() if in_memory(folder) else math.inf
        return cls(folder, min(gigabytes * 1e9, ceiling))

    def __contains__(self, key: str) -> bool:
        return self.capacity > 0 and os.access(self._path(key), os.R_OK)

    def get(self, key: str, out: np.ndarray | None = None) -> np.ndarray | None:
        """`out` saves a copy. It is contiguous, and an entry of another size counts as corrupt."""
        if not self.capacity:
            return None
        path = self._path(key)
        try:
            array = _read_entry(path, key, out)
        except OSError:
            return None
        with contextlib.suppress(OSError):
            if array is None:
                log.info("Dropping the corrupt cache entry %s", path)
                os.unlink(path)
            else:
                os.utime(path)
        return array

    def put(self, key: str, array: np.ndarray) -> None:
        header, body = _pack_entry(key, array)
        size = len(header) + body.nbytes
        if size > self.capacity:
            return
        path, partial = self._path(key), f"{self._root}/partial/{uuid.uuid4().hex}"
        try:
            self._make_private_root()
            for folder in (os.path.dirname(path), os.path.dirname(partial)):
                os.makedirs(folder, exist_ok=True)
            with open(partial, "wb") as file:
                file.writelines([header, body.data])
            with self._room_for(size):
                os.replace(partial, path)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(partial)
            if not self._warned:
                self._warned = True
                log.warning("Cannot cache in %s (%s). Set VCL_CACHE.", self.folder, error)

    @contextlib.contextmanager
    def claim(self, key: str) -> Iterator[bool]:
        """Tell other processes that an entry is being made. False if one of them already has.

        The claim ends with its process. It only saves work, so it is granted when in doubt.
        """
        path = f"{self._root}/partial/{_digest(key)}"
        with contextlib.ExitStack() as stack:
            granted = True
            try:
                self._make_private_root()
                os.makedirs(os.path.dirname(path), exist_ok=True)
                fcntl.flock(stack.enter_context(open(path, "wb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                stack.callback(Path(path).unlink, missing_ok=True)
            except OSError as error:
                granted = not isinstance(error, BlockingIOError)
            yield granted

    def _make_private_root(self) -> None:
        """Clips may be private, and nobody else should be able to plant a feature."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        os.makedirs(self._root, exist_ok=True)
        os.chmod(self._root, 0o700)

    def _path(self, key: str) -> str:
        name = _digest(key)
        return f"{self._root}/{name[:2]}/{name}"

    @contextlib.contextmanager
    def _room_for(self, size: int) -> Iterator[None]:
        """Add to a running total under a lock, so that only an eviction has to list the entries."""
        with open(os.open(f"{self._root}/total", os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            text = file.read()
            used = int(text) if len(text) == 20 and text.isdigit() else self._evict(math.inf)
            disk = shutil.disk_usage(self._root)
            spare = disk.free - min(_FREE_DISK_BYTES, disk.total / 20)
            limit = min(self.capacity, used + size + spare)
            if used + size > limit:
                used = self._evict(_LOW_WATER * limit - size)
            os.pwrite(file.fileno(), b"%020d" % (used + size), 0)
            if len(text) > 20:
                file.truncate(20)
            yield

    def _evict(self, target: float) -> int:
        """Delete the oldest entries until at most `target` bytes are left, and say how many are."""
        for modified, _, path in _list_files(f"{self._root}/partial"):
            if modified < time.time() - _ABANDONED_SECONDS:
                Path(path).unlink(missing_ok=True)
        shards = [f"{self._root}/{name}" for name in os.listdir(self._root) if len(name) == 2]
        entries = sorted(entry for shard in shards for entry in _list_files(shard))
        used = sum(size for _, size, _ in entries)
        for _, size, path in entries:
            if used <= target:
                break
            Path(path).unlink(missing_ok=True)
            used -= size
        return used


def _share_of_disk(folder: Path) -> float:
    """A network disk's size says nothing of the user's quota, nor a tmpfs's of a job's memory."""
    if in_memory(folder):
        return _MEMORY_SHARE * memory_limit()
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    share = _DISK_SHARE * shutil.disk_usage(existing).total
    return min(share, _SHARED_DISK_BYTES) if on_network_filesystem(str(existing)) else share


def _digest(key: str) -> str:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def _list_files(folder: str) -> Iterator[tuple[float, int, str]]:
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):
            status = entry.stat()
            yield status.st_mtime, status.st_size, entry.path


def _pack_entry(key: str, array: np.ndarray) -> tuple[bytes, np.ndarray]:
    """An entry is a line of JSON with a checksum, and then the array's bytes."""
    if array.dtype.kind in "OVT":
        raise TypeError(f"Arrays of {array.dtype} cannot be cached.")
    body = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return _header(key, array.dtype.str, list(array.shape), body), body


def _read_entry(path: str, key: str, out: np.ndarray | None) -> np.ndarray | None:
    with open(path, "rb") as file:
        header = file.readline(_BLOCK)
        size = os.fstat(file.fileno()).st_size - len(header)
        body = np.empty(size, np.uint8) if out is None else out.reshape(-1).view(np.uint8)
        if file.readinto(body.data) != size or size != len(body):
            return None
    with contextlib.suppress(ValueError, TypeError):
        dtype, shape, _ = json.loads(header)
        if header == _header(key, dtype, shape, body):
            return body.view(dtype).reshape(shape)
    return None


def _header(key: str, dtype: str, shape: list[int], body: np.ndarray) -> bytes:
    # A CRC of every byte would take longer than the read. One of each block's sum does not.
    whole = len(body) - len(body) % _BLOCK
    sums = body[:whole].view(np.uint64).reshape(-1, _BLOCK // 8).sum(axis=1)
    description = ascii((key, dtype, shape, len(body))).encode()
    checksum = zlib.crc32(description + sums.tobytes() + body[whole:].tobytes())
    return json.dumps([dtype, shape, checksum]).encode() + b"\n"
