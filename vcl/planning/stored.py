"""Resolved sweeps in the store, which need neither their file nor a plug-in's code."""

import gzip
import hashlib
import re
import zlib
from datetime import UTC, datetime

from vcl.errors import InputError
from vcl.planning.plan import Plan, Search
from vcl.planning.shipped import shipped_files
from vcl.store.store import Store, check_name, is_valid_name
from vcl.store.uploads import uploaded


def check_stored_name(name: str) -> None:
    check_name(name, "a sweep")
    if name in shipped_files():
        raise InputError(f"--name {name} is a shipped sweep's name. Choose another.")


def store_plan(store: Store, plan: Plan, name: str | None = None) -> str:
    """Returns the stored name. A name that is used again points to the newest plan."""
    if plan.search and not store.files.local:
        plan = plan.model_copy(update={"search": _with_files_in(store, plan.search)})
    content = plan.model_dump_json(exclude={"name", "source_hashes"}).encode()
    digest = _digest(content)
    if name is None:
        stem = re.sub(r"\.ya?ml$", "", plan.name)
        stem = stem if stem in shipped_files() else stem.rpartition("/")[2]
        # A search keeps its name as it gains trials.
        mark = _digest(plan.search.to_bytes()) if plan.search else digest
        stem = re.sub(r"[^\w.+-]+", "-", stem).strip(".+-")[:80].removesuffix(f"-{mark}")
        name = f"{stem or 'sweep'}-{mark}"
    check_stored_name(name)
    versions = _versions(store, name)
    if not versions or digest not in versions[-1]:
        store.initialise()
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")
        packed = gzip.compress(plan.model_copy(update={"name": name}).to_bytes(), compresslevel=3)
        store.files.write(f"sweeps/{name}/{stamp}-{digest}.json.gz", packed)
    return name


def stored_names(store: Store) -> list[str]:
    return list(filter(is_valid_name, store.files.names("sweeps")))


def stored_plan(store: Store, name: str) -> Plan | None:
    versions = _versions(store, name) if is_valid_name(name) else []
    return _read(store, name, versions[-1]) if versions else None


def stored_plans(store: Store) -> list[Plan]:
    """Every plan, those whose name has since been used again included."""
    names = stored_names(store)
    return [_read(store, name, version) for name in names for version in _versions(store, name)]


def _with_files_in(store: Store, search: Search) -> Search:
    """Trials are planned where the search runs, which may not have this machine's files."""
    base = {key: uploaded(store, value) for key, value in search.base.items()}
    return search.model_copy(update={"base": base})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def _versions(store: Store, name: str) -> list[str]:
    return [it for it in store.files.names(f"sweeps/{name}") if it[0].isdigit()]


def _read(store: Store, name: str, version: str) -> Plan:
    path = f"sweeps/{name}/{version}"
    content = store.files.read(path)
    try:
        return Plan.from_bytes(gzip.decompress(content))
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{store.url}/{path} is damaged. Delete it and run the sweep's file: "
            "its finished steps still count."
        ) from error
