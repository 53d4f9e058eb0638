"""Copies data sets' records, without changing what a name or a version means in the target."""

from collections.abc import Iterable

from vcl.data import manifests
from vcl.data.manifests import removed_versions, versions
from vcl.errors import InputError, notify
from vcl.store import paths
from vcl.store.store import Store


def dataset_records(source: Store, target: Store, references: Iterable[str]) -> dict[str, bytes]:
    """What the target lacks, by path and in the order to write it."""
    pairs = (reference.partition("@") for reference in references)
    wanted = {(name, int(number)) for name, _, number in pairs if number}
    records: dict[str, bytes] = {}
    # Newest first, so that a copy that is cut short has already settled what the name means.
    for name, version in sorted(wanted, reverse=True):
        # `shapes` has no records.
        if version in versions(source, name, with_removed=True):
            records |= _records_of(source, target, name, version)
    return records


def _records_of(source: Store, target: Store, name: str, version: int) -> dict[str, bytes]:
    if version in versions(target, name, with_removed=True):
        if _content(source, name, version) != _content(target, name, version):
            raise InputError(
                f"{name}@{version} has other videos, classes or splits in {target.url} than in "
                f"{source.url}, so nothing was copied. Copy to another store."
            )
        return {}
    latest = max(versions(target, name), default=version)
    if latest < version:
        notify(f"In {target.url}, {name} still means {name}@{latest}, and not {name}@{version}.")
    hidden = latest < version or version in removed_versions(source, name)
    flag = {paths.dataset_removed(name, version): b""} if hidden else {}
    rows = manifests.read_manifest(source, name, version).rows
    records = [paths.dataset_rows(name, rows), paths.dataset_version(name, version)]
    return flag | {path: source.read(path, bytes) for path in records}


def _content(store: Store, name: str, version: int) -> object:
    """Equal for the same videos, classes and splits at any paths."""
    manifest = manifests.read_manifest(store, name, version)
    columns = ["content_hash", "class", "subset", "group"]
    rows = manifests.read_rows(store, name, manifest).select(columns).sort(columns).rows()
    return rows, manifest.model_dump(include={"texts", "class_split", "tasks"})
