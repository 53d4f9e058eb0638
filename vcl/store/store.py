"""The store: the only record of data sets, sweeps and steps. docs/store.md has its layout."""

import json
import os
import re

from vcl.errors import InputError, StorageError
from vcl.store.files import Files

FORMAT = 1
_FORMAT_FILE = "vcl-store.json"
_NAME = re.compile(r"\w[\w.+-]{0,99}")


class Store:
    """An open store. Opening writes nothing, so planning leaves no trace."""

    def __init__(
        self, url: str | os.PathLike[str] | None = None, retry_seconds: float = 2.0
    ) -> None:
        self.files = Files(url or os.environ.get("VCL_STORE") or "vcl-store", retry_seconds)
        self.url = self.files.url
        self.exists = self._check_format()

    def initialise(self) -> None:
        """Call before the first write."""
        if self.exists:
            return
        try:
            self.files.create(_FORMAT_FILE, json.dumps({"format": FORMAT}).encode())
        except FileNotFoundError as error:
            raise InputError(f"Cannot create the store {self.url}: no such bucket.") from error
        except OSError as error:
            raise InputError(f"Cannot write to the store {self.url}: {error}") from error
        self.exists = self._check_format()

    def _check_format(self) -> bool:
        try:
            version = json.loads(self.files.read(_FORMAT_FILE))["format"]
        except FileNotFoundError:
            return False
        except PermissionError as error:
            raise InputError(
                f"The store {self.url} refuses access: {error}. Check the credentials."
            ) from error
        except StorageError as error:
            raise StorageError(
                f"Cannot reach the store {self.url}: {error.__cause__}. "
                "Check --store or VCL_STORE, the endpoint and the credentials."
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.url}/{_FORMAT_FILE} is damaged: {error}") from error
        if version != FORMAT:
            raise InputError(
                f"The store {self.url} has format {version}, and this vcl reads format {FORMAT}. "
                "Upgrade vcl."
            )
        return True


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
