"""Runs sweeps on the Ray cluster whose head this is. It takes the arguments of `vcl run`.

    ray submit --tmux clusters/aws.yaml launch/sweep.py -- p2a/alpha --store s3://BUCKET/vcl
    ray job submit --working-dir launch -- python sweep.py p2a/alpha --store s3://BUCKET/vcl

`vcl submit` passes one token in their place, which names an archive of the submitter's own vcl.
So vcl is imported late, and vcl/cluster/bundle.py, which writes both, must agree with this file.
"""

import base64
import contextlib
import hashlib
import io
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NoReturn

TOKEN_PREFIX = "vcl1."
REFUSED = "vcl refuses: "
ACCEPTED = "vcl accepts."
PRIVATE_VARIABLE = "VCL_PRIVATE_PART"


def main(arguments: list[str]) -> None:
    if len(arguments) == 1 and arguments[0].startswith(TOKEN_PREFIX):
        run_submission(decode(arguments[0]))
    else:
        run(arguments)


def run(arguments: list[str]) -> None:
    from vcl.cli.main import main as vcl

    # First, so that an --address among the arguments wins.
    sys.argv = ["vcl", "run", "--address=auto", *arguments]
    vcl()


def run_submission(fields: dict[str, Any]) -> None:
    fields |= take_private_part(fields.get("private_file", ""))
    folder = unpack(fields["store"], fields["archive"], fields.get("store_login", ""))
    sys.path.insert(0, str(folder))
    from vcl.cluster import head
    from vcl.cluster.bundle import Request
    from vcl.errors import InputError, StorageError

    request = Request(**fields)
    try:
        head.join_cluster(request, folder)
        if request.check_only:
            head.check_request(request, folder)
            print(ACCEPTED)
            return
    except (InputError, StorageError) as error:
        refuse(str(error))
    run(request.run_arguments(folder))


def decode(token: str) -> dict[str, Any]:
    try:
        return json.loads(base64.urlsafe_b64decode(token.removeprefix(TOKEN_PREFIX) + "=="))
    except ValueError:
        refuse("The token is damaged. Repeat `vcl submit`.")


def take_private_part(file: str) -> dict[str, Any]:
    """The passwords that the sweeps need, from a file beside this one or from a pod's Secret."""
    if not file:
        return json.loads(os.environ.pop(PRIVATE_VARIABLE, "{}"))
    path = Path(__file__).with_name(file)
    try:
        return json.loads(path.read_text())
    except FileNotFoundError:
        refuse("The passwords that go with this token are gone. Repeat `vcl submit`.")
    finally:
        path.unlink(missing_ok=True)


def unpack(store: str, archive: str, login: str = "") -> Path:
    import fsspec

    login = login or store
    try:
        filesystem, root = fsspec.url_to_fs(login)
        content = filesystem.cat_file(f"{root}/{archive}")
    # Each filesystem lets its own client's exceptions through, and they share no base.
    except Exception as error:
        # Its text could hold the password, in any spelling.
        cause = type(error).__name__ + (f": {error}" if login == store else "")
        refuse(
            f"The cluster's head cannot see the store {store} ({cause}). "
            "Use a bucket that the nodes' role may use, or a folder that every node mounts."
        )
    digest = hashlib.sha256(content).hexdigest()
    if digest != Path(archive).parent.name:
        refuse(f"{store}/{archive} is not the code that was submitted. Delete it and submit again.")
    folder = Path.home() / ".cache" / "vcl-submissions" / digest
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            zipfile.ZipFile(io.BytesIO(content)).extractall(f"{scratch}/all")
            with contextlib.suppress(OSError):  # Another submission was quicker.
                os.rename(f"{scratch}/all", folder)
    return folder


def refuse(message: str) -> NoReturn:
    """On one line, for `vcl submit` to find among Ray's and ssh's."""
    print(REFUSED + " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    # `ray submit` copies this file into the home folder, where a folder may have a package's name.
    sys.path = sys.path if sys.flags.safe_path else sys.path[1:]
    main(sys.argv[1:])
