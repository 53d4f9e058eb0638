"""What travels to a cluster: an archive of code in the store, and a token that names it.

launch/sweep.py reads both, without importing vcl, since the archive holds the vcl to import.
"""

import base64
import hashlib
import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vcl.credentials import known_credentials
from vcl.methods.registry import CodeFile
from vcl.store.store import Store

TOKEN_PREFIX = "vcl1."
REFUSED = "vcl refuses: "
ACCEPTED = "vcl accepts."

_PACKAGE = Path(__file__).parents[1]
# A wheel holds it inside the package, and a checkout beside it.
LAUNCH_SCRIPT = (
    _PACKAGE if (_PACKAGE / "launch").is_dir() else _PACKAGE.parent
) / "launch/sweep.py"


@dataclass(frozen=True)
class Request:
    store: str
    archive: str
    """Its path in the store, in a folder that is named by its SHA-256."""
    sweeps: list[str]
    """Stored names."""
    options: list[str]
    """For `vcl run`."""
    revision: str = ""
    check_only: bool = False
    credentials: Sequence[str] = field(default_factory=lambda: [*known_credentials()], repr=False)
    store_login: str = field(default="", repr=False)
    """`store` with its password or token, if it needs one."""

    @property
    def token(self) -> str:
        """`ray submit` joins its arguments into a shell command, unquoted."""
        encoded = base64.urlsafe_b64encode(json.dumps(asdict(self)).encode())
        return TOKEN_PREFIX + encoded.decode().rstrip("=")


def upload_code(store: Store, code: Sequence[CodeFile]) -> str:
    """This copy of vcl and the `--code` files, so that a running cluster has the latest edits."""
    members = {
        f"vcl/{path.relative_to(_PACKAGE).as_posix()}": path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and not any(map(_is_hidden_or_cache, path.relative_to(_PACKAGE).parts))
    }
    for number, file in enumerate(code):
        members[f"code/{number:03}/{Path(file.path).name}"] = file.source.encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            # With no date, the same code makes the same archive, which is stored once.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    target = f"uploads/{hashlib.sha256(buffer.getvalue()).hexdigest()}/code.zip"
    if not store.files.exists(target):
        store.files.write(target, buffer.getvalue())
    return target


def _is_hidden_or_cache(name: str) -> bool:
    return name == "__pycache__" or name.startswith(".")
