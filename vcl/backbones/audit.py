"""Whether the first two releases, which loaded checkpoints loosely, read a backbone rightly.

Only the model's library can tell, so a child process loads it, and the store keeps the verdict.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from vcl.backbones import folders
from vcl.backbones.catalog import RECORD, Catalog
from vcl.backbones.copies import listing_path
from vcl.backbones.info import BackboneInfo
from vcl.backbones.weight_files import content_hash
from vcl.config.settings import BackboneSettings
from vcl.errors import DamagedFile, InputError, StorageError, notify
from vcl.store import paths
from vcl.store.records import Step
from vcl.store.store import checksum_of

ADAPTER_LEFT_OUT = "its PEFT adapter was left out"
# They publish a model as its library saves it, with no wrapper and no adapter.
_PUBLISHERS = ("facebook/", "google/", "laion/", "openai/", "timm/")


class _CannotTell(Exception):
    """Another machine, or this one later, may be able to."""


def could_be_misread(name: str, weights: str | None) -> bool:
    """open_clip's models and `tiny` were loaded strictly, and a user's own loads itself."""
    if name == "dinov2-small":
        return weights is not None
    return "/" in name and not name.startswith(_PUBLISHERS)


def verdict_path(weights_id: str) -> str:
    return paths.backbone_record("audits", checksum_of(weights_id.encode()))


def audit_backbone(step: Step, catalog: Catalog) -> str | None:
    """Why one of those releases' results on the step's weights cannot count. None if they can."""
    name, store = step.settings["backbone.name"], catalog.store
    if store is None or not could_be_misread(name, step.settings["backbone.weights"]):
        return None
    path = verdict_path(step.weights)
    try:
        fault = store.read(path, lambda content: json.loads(content)["fault"])
    except DamagedFile:
        try:
            fault = _fault(step, catalog)
        except (_CannotTell, InputError) as error:
            return f"an earlier release may have misread {name}: {str(error).removesuffix('.')}"
        # A store that can only be read is audited each time.
        with contextlib.suppress(OSError):
            store.files.write(path, json.dumps({"fault": fault}).encode())
            # A hub model keeps its id, and the store's copy of it lacks the adapter too.
            if fault == ADAPTER_LEFT_OUT and not os.path.isabs(name):
                store.files.delete(listing_path(step.weights))
    return fault and f"an earlier release misread {name}: {fault}"


def _fault(step: Step, catalog: Catalog) -> str | None:
    name, known = step.settings["backbone.name"], catalog.known_as(step.weights)
    if os.path.isabs(name):
        return _fault_of_folders(name, step.weights, known)
    if name != "dinov2-small":
        return _ask_child(catalog.describe(BackboneSettings(name=step.weights)))
    for file in [step.settings["backbone.weights"], *(info.file for info in known if info.file)]:
        with contextlib.suppress(InputError, StorageError):
            if content_hash(file) == step.weights:
                break
    else:
        raise _CannotTell(f"{step.settings['backbone.weights']} is gone or has changed.")
    return _ask_child(Catalog().describe(BackboneSettings(name=name, weights=file)))


def _fault_of_folders(name: str, weights_id: str, known: list[BackboneInfo]) -> str | None:
    """Folders shared an id if they differed only in an adapter or in a second set of weights."""
    used = {info.folder for info in known if info.folder and not info.strict}
    paths = used | {name, *(info.folder for info in known if info.folder)}
    present = sorted(path for path in paths if _earlier_hash(Path(path)) == weights_id)
    for folder in map(Path, present):
        if folders.has_adapter(folder):
            return ADAPTER_LEFT_OUT
        folders.check_weights(folder)
    gone, moved = sorted((used or {name}) - {*present}), {*present} - used
    if len(gone) > len(moved):
        raise _CannotTell(f"{gone[0]} is gone or has changed.")
    return _ask_child(Catalog().describe(BackboneSettings(name=present[0])))


def _earlier_hash(folder: Path) -> str | None:
    try:
        names = {file.name for file in folders.model_files(folder)} - {*folders.ADAPTER_FILES}
        return folders.files_hash({name: content_hash(str(folder / name)) for name in names})
    except (InputError, OSError):
        return None


def _ask_child(info: BackboneInfo) -> str | None:
    notify(f"Checking how an earlier release read {info.file or info.name}.")
    # Without -P, a folder in the current one could stand in for a package.
    command = [sys.executable, "-P", "-m", f"{__package__}.misreading"]
    child = subprocess.run(command, input=RECORD.dump_json(info), capture_output=True)
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _CannotTell(cause or "The process that checks it was killed.")
    return json.loads(child.stdout.splitlines()[-1])
