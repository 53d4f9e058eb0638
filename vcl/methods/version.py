"""Which code a method is: a revision for vcl as released, and digests for anything else."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vcl.config.code import code_digest
from vcl.methods.released import find_edits, shared_files
from vcl.methods.source import is_built_in, read_source, texts_as_imported
from vcl.store.records import CodeVersion


@dataclass(frozen=True)
class MethodVersion:
    revision: int
    code: CodeVersion
    text_hash: str
    """What the first two releases recorded in place of `code`."""


def describe_version(
    revision: int, sources: Mapping[Path, str], revisions: Mapping[str, int], as_imported: bool
) -> MethodVersion:
    """`revisions` has every shipped method's. `as_imported` describes what this process runs."""
    texts = {path: read_source(path) for path in shared_files() if path.exists()}
    shipped = texts | {path: text for path, text in sources.items() if is_built_in(path)}
    own = {path: text for path, text in sources.items() if path not in shipped}
    imported = texts_as_imported(shipped | own)
    if as_imported:
        shipped, own = ({path: imported[path] for path in part} for part in (shipped, own))
    folders = sorted({path.parent.name for path in sources if is_built_in(path)})
    code = CodeVersion(
        own=sorted(map(code_digest, own.values())),
        edits=find_edits(shipped),
        bases={name: revisions[name] for name in folders if own and name in revisions},
    )
    return MethodVersion(revision, code, text_hash("".join(sources.values())))


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
