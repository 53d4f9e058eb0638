"""What travels to a cluster: an archive of code in the store, and a token that names it.

launch/sweep.py reads both, without importing vcl, since the archive holds the vcl to import.
"""

import base64
import io
import json
import secrets
import shlex
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from vcl.config.secrets_in_code import refuse_secrets_in
from vcl.methods.registry import CodeFile
from vcl.store import paths
from vcl.store.store import Store, checksum_of
from vcl.store.uploads import upload

TOKEN_PREFIX = "vcl1."
REFUSED = "vcl refuses: "
ACCEPTED = "vcl accepts."
PRIVATE_VARIABLE = "VCL_PRIVATE_PART"

_PRIVATE = ("credentials", "store_login")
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
    code_files: Sequence[str] = field(default_factory=list)
    """The `--code` files, as paths in the archive."""
    width: int | None = None
    """How many steps could run at once. None for a search."""
    check_only: bool = False
    credentials: Sequence[str] = field(default_factory=list, repr=False)
    """Those that the sweeps need."""
    store_login: str = field(default="", repr=False)
    """`store` with its password, if it needs one."""
    private_file: str = ""
    """Beside the launch script, with `private_part` in it."""

    @property
    def token(self) -> str:
        """`ray submit` joins its arguments into a shell command, unquoted, and `ps` shows that."""
        public = {name: value for name, value in asdict(self).items() if name not in _PRIVATE}
        encoded = base64.urlsafe_b64encode(json.dumps(public).encode())
        return TOKEN_PREFIX + encoded.decode().rstrip("=")

    @property
    def private_part(self) -> str:
        return json.dumps({name: getattr(self, name) for name in _PRIVATE})

    def with_private_file(self) -> Self:
        """Each is read once, and deleted."""
        name = f"vcl-private-{secrets.token_hex(8)}" if self.credentials else ""
        return replace(self, private_file=name)

    def write_private_file(self, folder: str) -> Path:
        (path := Path(folder, self.private_file)).touch(0o600)
        path.write_text(self.private_part)
        return path

    def run_arguments(self, folder: Path) -> list[str]:
        """For `vcl run`, with the archive unpacked in `folder`."""
        code = [f"--code={folder / name}" for name in self.code_files]
        return [*self.sweeps, f"--store={self.store}", *code, *self.options]

    def as_comment(self) -> str:
        command = shlex.join(["vcl", "run", *self.run_arguments(Path())])
        return "# The token stands for: " + command.replace("\n", "\n# ")


@dataclass(frozen=True)
class CodeArchive:
    content: bytes
    code_files: list[str]

    @property
    def path(self) -> str:
        return paths.upload(checksum_of(self.content), paths.CODE_ARCHIVE)

    def upload(self, store: Store) -> None:
        upload(store, paths.CODE_ARCHIVE, self.content)


def pack_code(code: Sequence[CodeFile]) -> CodeArchive:
    """This copy of vcl and the `--code` files, so that a running cluster has the latest edits."""
    for file in code:
        refuse_secrets_in(file.source, file.path)
    members = {
        f"vcl/{path.relative_to(_PACKAGE).as_posix()}": path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and not any(map(_is_hidden_or_cache, path.relative_to(_PACKAGE).parts))
    }
    own = {
        f"code/{number:03}/{Path(file.path).name}": file.source.encode()
        for number, file in enumerate(code)
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in (members | own).items():
            # With no date, the same code makes the same archive, which is stored once.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return CodeArchive(buffer.getvalue(), list(own))


def _is_hidden_or_cache(name: str) -> bool:
    return name == "__pycache__" or name.startswith(".")
