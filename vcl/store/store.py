"""The store: the only record of data sets, sweeps and steps. docs/store.md has its layout."""

import copy
import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable
from typing import TypeVar

from polars.exceptions import PanicException

from vcl.credentials import redact
from vcl.errors import DamagedFile, InputError, StorageError
from vcl.store.files import Files
from vcl.store.paths import DONE, FORMAT_FILE

T = TypeVar("T")

FORMAT = 1
_STAMP = json.dumps({"format": FORMAT})
_NAME = re.compile(r"\w[\w.+-]{0,99}")


class Store:
    """An open store. Opening writes nothing, so planning leaves no trace."""

    def __init__(
        self, url: str | os.PathLike[str] | None = None, retry_seconds: float | None = None
    ) -> None:
        self.files = Files(url or os.environ.get("VCL_STORE") or "vcl-store", retry_seconds)
        self.url = self.files.url
        self.is_default = not (url or os.environ.get("VCL_STORE"))
        self.exists = self._check_format()

    def retrying_for(self, seconds: float) -> "Store":
        store = copy.copy(self)
        store.files = Files(self.url, seconds)
        return store

    def initialise(self) -> None:
        """Call before the first write."""
        if self.exists:
            return
        try:
            self.files.create(FORMAT_FILE, _STAMP.encode())
        except FileNotFoundError as error:
            raise InputError(f"Cannot create the store {self.url}: no such bucket.") from error
        except OSError as error:
            cause = redact(str(error.__cause__ or error))
            raise InputError(f"Cannot write to the store {self.url}: {cause}") from error
        self.exists = self._check_format()

    def check_writable(self) -> None:
        """Markers must be created exclusively, or two attempts could both count."""
        self.initialise()
        if not self.files.creates_exclusively(DONE):
            raise InputError(
                f"The server of {self.url} lets one key be created twice, so results could "
                "overwrite each other. Use one that honours If-None-Match, or a folder."
            )

    def check_exists(self) -> None:
        if not self.exists:
            raise InputError(self.describe_absence())

    def describe_absence(self) -> str:
        return (
            f"There is no store at {self.url}: it has no {FORMAT_FILE}. "
            "Check --store or VCL_STORE. `vcl run` creates a store."
        )

    def read(self, path: str, parse: Callable[[bytes], T], checksum: str | None = None) -> T:
        """A file that must be there, and whole."""
        try:
            return self.parse(path, self.files.read(path), parse, checksum)
        except FileNotFoundError as error:
            raise self.damaged(path, "is missing") from error

    def parse(
        self, path: str, content: bytes, parse: Callable[[bytes], T], checksum: str | None = None
    ) -> T:
        if checksum and checksum != checksum_of(content):
            raise self.damaged(path)
        try:
            return parse(content)
        except MemoryError:
            raise
        # Damaged bytes can fail a parser in any way.
        except (Exception, PanicException) as error:
            raise self.damaged(path) from error

    def damaged(self, path: str, problem: str = "is damaged") -> DamagedFile:
        return DamagedFile(
            f"{self.url}/{path} {problem}. Restore it, or run `vcl store check --repair --store "
            f"{shlex.quote(self.url)}`, and the next run redoes what was lost."
        )

    def _check_format(self) -> bool:
        try:
            version = json.loads(self.files.read(FORMAT_FILE))["format"]
        except FileNotFoundError:
            return False
        except PermissionError as error:
            cause = redact(str(error.__cause__))
            raise InputError(
                f"The store {self.url} refuses access: {cause}. Check the credentials."
            ) from error
        except StorageError as error:
            raise StorageError(
                f"Cannot reach the store {self.url}: {redact(str(error.__cause__))}. "
                "Check --store or VCL_STORE, the endpoint and the credentials."
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedFile(
                f"{self.url}/{FORMAT_FILE} is damaged. Restore it: this release writes {_STAMP}."
            ) from error
        if version != FORMAT:
            raise InputError(
                f"The store {self.url} has format {version}, and this vcl reads format {FORMAT}. "
                "Upgrade vcl."
            )
        return True


def checksum_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_valid_name(name: str) -> bool:
    """Whether a data set or a sweep may be stored under this name."""
    return _NAME.fullmatch(name) is not None


def check_name(name: str, what: str) -> str:
    if not is_valid_name(name):
        raise InputError(
            f"{name!r} cannot name {what}. Use up to 100 letters, digits and . _ + -, "
            "starting with a letter or digit."
        )
    return name
