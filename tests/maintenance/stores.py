"""Stores to prune and copy, and what must stay the same when that is done."""

import os
import time
from pathlib import Path

from tests.cells import P2A
from tests.command import call_vcl, write_sweep
from vcl.store.attempt import Attempt
from vcl.store.ledger import Ledger, read_marker
from vcl.store.paths import PARTIAL

KEPT = Path(__file__).parents[1] / "store/format-1/store"
OLD_SWEEPS = ("few-shot", "incremental", "search")


def write_sweeps(folder):
    cell = P2A | {"train.epochs": 1, "train.episodes": 6, "resources.checkpoint_seconds": 0}
    search = {"space": {"method.alpha": {"uniform": [0.2, 1]}}, "trials": 2}
    return {
        "grid": write_sweep(folder / "grid.yaml", cell, grid={"eval.ways": [3, 4]}),
        "search": write_sweep(folder / "search.yaml", cell, search=search),
    }


def succeed(*arguments, store):
    ran = call_vcl(*arguments, "--store", getattr(store, "url", store))
    assert ran.returncode == 0, ran
    return ran.stdout + ran.stderr


def tables(store, names=("grid", "search")):
    return {it: succeed("table", it, "--format=json", store=store) for it in names}


def contents(folder):
    folder = Path(getattr(folder, "url", folder))
    return {
        str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*") if it.is_file()
    }


def prune(store, *options):
    """The paths that it deletes."""
    before = contents(store)
    succeed("store", "prune", "--yes", *options, store=store)
    return before.keys() - contents(store).keys()


def weights_in(store):
    """A kill may also leave a half-written file there, which a later prune deletes."""
    return {path for path, _ in store.files.walk() if "/weights/" in path and PARTIAL not in path}


def trainings(store):
    markers = (read_marker(store, step_id) for step_id in sorted(Ledger(store).finished))
    return [marker for marker in markers if marker.kind == "train"]


def leave_attempt(store, training, step_id=None, generation=0):
    """What a worker leaves when it is killed in its second task."""
    attempt = Attempt.new(store, step_id or training.step_id)
    provenance = Attempt.of(store, training).read_provenance()
    attempt.write_provenance(provenance.model_copy(update={"generation": generation}))
    attempt.write_log("Started.")
    attempt.write_output("weights/task-000.safetensors", bytes(1000))
    attempt.write_output("checkpoints/0001-00-000000000-00000000.safetensors", bytes(3000))
    return attempt


def age(store, days):
    then = time.time() - days * 86_400
    for path in Path(store.url).rglob("*"):
        os.utime(path, (then, then))
