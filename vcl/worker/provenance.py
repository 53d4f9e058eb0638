"""Which code, libraries and hardware a result came from."""

import contextlib
import importlib.metadata
import json
import os
import platform
import subprocess
from functools import cache
from pathlib import Path

from vcl.methods.registry import Registry
from vcl.methods.source import texts_as_imported
from vcl.store.records import Step
from vcl.store.store import Store
from vcl.store.uploads import upload
from vcl.worker.job import Commit

LIBRARIES = (
    *("vcl", "torch", "open_clip_torch", "transformers", "timm"),
    *("deepspeed", "ray", "av", "decord", "numpy"),
)


def current_commit() -> Commit:
    """From the checkout; else from VCL_REVISION (`COMMIT` or `COMMIT-dirty`); else from pip."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists() and (checkout / "vcl" / "py.typed").exists():
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            changes = _git(checkout, "status", "--porcelain", "--", "vcl")
            return Commit(_git(checkout, "rev-parse", "HEAD"), bool(changes))
    if declared := os.environ.get("VCL_REVISION"):
        return Commit(declared.removesuffix("-dirty"), declared.endswith("-dirty"))
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, KeyError):
        origin = importlib.metadata.distribution("vcl").read_text("direct_url.json") or "{}"
        return Commit(json.loads(origin)["vcs_info"]["commit_id"], False)
    return Commit()


def upload_sources(step: Step, registry: Registry, store: Store, as_imported: bool) -> list[str]:
    """Keeps the files of the step's own method and backbone, and returns their paths."""
    sources = registry.sources_to_keep(step.method, step.settings["backbone.name"])
    texts = texts_as_imported(sources) if as_imported else sources
    return [upload(store, path.name, text.encode()) for path, text in texts.items()]


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


@cache
def cpu_model() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _git(checkout: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(checkout), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
