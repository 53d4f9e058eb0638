"""The second release hashed a user's source as text, and its results keep those ids."""

import contextlib
import gzip
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from vcl.backbones.own.spec import LOOSE_MODULE, OwnBackbone
from vcl.backbones.weight_files import content_hash
from vcl.config.code import code_digest
from vcl.errors import DamagedFile
from vcl.store import paths
from vcl.store.store import Store, checksum_of

_MAX_COMBINATIONS = 10_000


def earlier_ids(own: OwnBackbone, file: str | None, texts: Iterable[bytes]) -> Iterator[str]:
    """Those of its files as they are, and then as any of the `texts` that do the same."""
    versions = {code_digest(text): [text] for text in own.sources.values()}
    for text in texts:
        with contextlib.suppress(KeyError, RecursionError, SyntaxError, ValueError):
            versions[code_digest(text.decode())].append(text.decode())
    choices = [versions[code_digest(text)] for text in own.sources.values()]
    for first, *imported in itertools.islice(itertools.product(*choices), _MAX_COMBINATIONS):
        spec, (module, _, function) = own.spec, own.spec.model.partition(":")
        if module.startswith(LOOSE_MODULE):
            spec = replace(spec, model=f"vcl_code_{checksum_of(first.encode())[:12]}:{function}")
            imported.sort()
        yield checksum_of(repr([spec, first, *imported, file and content_hash(file)]).encode())


def planned_id(own: OwnBackbone, file: str | None, store: Store) -> str | None:
    """The one that a stored sweep has, if any does."""
    planned = set(_planned_ids(own.spec.name, store))
    candidates = earlier_ids(own, file, stored_sources(store)) if planned else ()
    return next((weights_id for weights_id in candidates if weights_id in planned), None)


def stored_sources(store: Store) -> Iterator[bytes]:
    """A step keeps a copy of the source that it ran."""
    for folder in store.files.names(paths.UPLOADS):
        for path in store.files.paths(paths.upload_folder(folder), pattern=r".*\.py"):
            yield store.files.read(path)


def _planned_ids(name: str, store: Store) -> Iterator[str]:
    for sweep in store.files.names(paths.SWEEPS):
        for path in store.files.paths(paths.sweep_folder(sweep), pattern=paths.PLAN_NAME):
            with contextlib.suppress(DamagedFile):
                for step in store.read(path, _steps):
                    is_earlier = re.fullmatch(r"[0-9a-f]{64}", step["weights"])
                    if is_earlier and step["settings"]["backbone.name"] == name:
                        yield step["weights"]


def _steps(plan: bytes) -> Iterable[dict]:
    return json.loads(gzip.decompress(plan))["steps"].values()
