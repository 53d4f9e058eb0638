"""Resolved sweeps in the store, which need neither their file nor a plug-in's code."""

import gzip
import hashlib
import re

from vcl.errors import InputError
from vcl.planning.plan import Plan, Search
from vcl.planning.shipped import shipped_files, shipped_in
from vcl.store import paths
from vcl.store.store import Store, check_name, is_valid_name
from vcl.store.uploads import uploaded


def check_stored_name(name: str) -> None:
    check_name(name, "a sweep")
    if name in shipped_files() or shipped_in(name):
        raise InputError(f"--name {name} is a shipped sweep's name. Choose another.")


def store_plan(store: Store, plan: Plan, name: str | None = None) -> str:
    """Returns the stored name. A name that is used again points to the newest plan."""
    if plan.search and not store.files.local:
        plan = plan.model_copy(update={"search": _with_files_in(store, plan.search)})
    digest = _digest_of(plan)
    name = stored_name(plan, name, digest)
    versions = _versions(store, name)
    if not versions or not versions[-1].endswith(paths.plan_ending(digest)):
        store.initialise()
        packed = gzip.compress(plan.model_copy(update={"name": name}).to_bytes(), compresslevel=3)
        store.files.write(paths.new_plan(name, digest), packed)
    return name


def stored_name(plan: Plan, name: str | None = None, digest: str | None = None) -> str:
    """`digest` saves working it out again, which is slow for a large plan."""
    if name is None:
        stem = re.sub(r"\.ya?ml$", "", plan.name)
        stem = stem if stem in shipped_files() else stem.rpartition("/")[2]
        # A search keeps its name as it gains trials.
        mark = _digest(plan.search.to_bytes()) if plan.search else digest or _digest_of(plan)
        stem = re.sub(r"[^\w.+-]+", "-", stem).strip(".+-")[:80].removesuffix(f"-{mark}")
        name = f"{stem or 'sweep'}-{mark}"
    check_stored_name(name)
    return name


def stored_names(store: Store) -> list[str]:
    return [
        name
        for name in filter(is_valid_name, store.files.names(paths.SWEEPS))
        if _versions(store, name)
    ]


def stored_plan(store: Store, name: str) -> Plan | None:
    versions = _versions(store, name) if is_valid_name(name) else []
    return read_plan(store, versions[-1]) if versions else None


def stored_plans(store: Store) -> list[Plan]:
    """Every plan, those whose name has since been used again included."""
    return [read_plan(store, path) for path in plan_paths(store)]


def plan_paths(store: Store) -> list[str]:
    names = filter(is_valid_name, store.files.names(paths.SWEEPS))
    return [path for name in names for path in _versions(store, name)]


def read_plan(store: Store, path: str) -> Plan:
    plan = store.read(path, lambda content: Plan.from_bytes(gzip.decompress(content)))
    if plan.search and plan.search.dataset is None:
        # The first two releases recorded the version in its steps alone.
        dataset = next((step.dataset for step in plan.steps.values()), None)
        return plan.model_copy(
            update={"search": plan.search.model_copy(update={"dataset": dataset})}
        )
    return plan


def _with_files_in(store: Store, search: Search) -> Search:
    """Trials are planned where the search runs, which may not have this machine's files."""
    base = {key: uploaded(store, value) for key, value in search.base.items()}
    return search.model_copy(update={"base": base})


def _digest_of(plan: Plan) -> str:
    return _digest(plan.model_dump_json(exclude={"name"}).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def _versions(store: Store, name: str) -> list[str]:
    """Their paths, oldest first."""
    return store.files.paths(paths.sweep_folder(name), pattern=paths.PLAN_NAME)
