"""Runs the files in a sweep's `code` block, where the user can be said to have asked for that."""

from pathlib import PurePosixPath

from vcl.errors import InputError
from vcl.methods.registry import CodeFile, Registry
from vcl.planning.sweep import Sweep


def load_code(sweep: Sweep, registry: Registry) -> None:
    given = {PurePosixPath(file.path).name for file in registry.code}
    for named in sweep.code:
        name = PurePosixPath(named.url).name
        if not named.requested and name not in given:
            raise named.origin.error(
                f"code names {named.url}, but vcl runs no code from a URL, or for a sweep at one. "
                f"Read the file, and if you trust it, pass a local copy with --code {name}."
            )
    for named in sweep.code:
        if named.requested:
            try:
                registry.add_code(CodeFile.read(named.url, "the code"))
            except InputError as error:
                raise named.origin.error(str(error)) from error
