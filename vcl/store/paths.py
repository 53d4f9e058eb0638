"""Every folder and file name of a store. docs/store.md says what each holds.

Functions give paths from the store's root, or names. Constants that end in `_NAME` or `_PATH` are
regular expressions: other files may lie beside vcl's, such as an editor's backups.
"""

import re
import time
import uuid
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Literal

FORMAT_FILE = "vcl-store.json"
PARTIAL = ".partial-"
"""Starts the name of a file that is being written, or whose writer was killed."""

BACKBONES = "backbones"
CANCELLATIONS = "cancellations"
CLAIMS = "claims"
DAMAGED = "damaged"
DATASETS = "datasets"
DONE = "done"
FAILURES = "failures"
HEARTBEATS = "heartbeats"
INDEX = "index"
PRUNED = "pruned"
SCRATCH = "scratch"
SEARCHES = "searches"
STAGES = "stages"
STEPS = "steps"
SUBMISSIONS = "submissions"
SWEEPS = "sweeps"
UPLOADS = "uploads"

_STAMP, _SHA256 = r"\d+T\d+", "[0-9a-f]{64}"


def _stamp() -> str:
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")


def leading_number(name: str) -> int:
    """A data set's version, or a cancellation's time in nanoseconds."""
    return int(re.split("[.-]", name)[0])


# Steps, and the files of an attempt

STEP_ID = r"\w+-r\d+"
FEATURES_KEY_LENGTH = 16
SHARD_ID = rf"[0-9a-f]{{{FEATURES_KEY_LENGTH + 8}}}-r\d+"
"""An encode step's: the key of its set of features, and then a hash of its videos."""
ATTEMPT_NAME = rf"{_STAMP}-\w+"
PROVENANCE, CHECKPOINTS, WEIGHTS = "provenance.json", "checkpoints", "weights"
TABLE_SUFFIX, FEATURES_SUFFIX = ".parquet", ".npy"
LOG_NAME = r"log(-\d+)?\.txt"
RECORD_OF_ATTEMPT_NAME = rf"{re.escape(PROVENANCE)}|{LOG_NAME}|\w+\{TABLE_SUFFIX}"
CHECKPOINT_NAME = r"\d[\w-]+\.safetensors"


def new_attempt_name() -> str:
    return f"{_stamp()}-{uuid.uuid4().hex[:6]}"


def step_folder(step_id: str) -> str:
    return f"{STEPS}/{step_id}"


def attempt_folder(step_id: str, attempt: str) -> str:
    return f"{step_folder(step_id)}/{attempt}"


def attempt_of(path: str) -> str:
    """The name of the attempt whose folder holds a file."""
    return path.split("/")[2]


def log_name(rank: int = 0) -> str:
    return f"log-{rank}.txt" if rank else "log.txt"


def table_name(table: str) -> str:
    return table + TABLE_SUFFIX


def features_name(kind: str) -> str:
    return kind + FEATURES_SUFFIX


def weights_name(task: int) -> str:
    return f"{WEIGHTS}/task-{task:03}.safetensors"


def checkpoint_name(task: int, stage: int, update: int, crc: int) -> str:
    """They sort by how far the training had come."""
    return f"{CHECKPOINTS}/{task:04}-{stage + 1:02}-{update:09}{checkpoint_ending(crc)}"


def checkpoint_ending(crc: int) -> str:
    return f"-{crc:08x}.safetensors"


def shared_stage(identity: str, task: int) -> str:
    return f"{STAGES}/{identity}-{task:03}.safetensors.gz"


# Markers and flags lie in flat folders, so that one listing tells the state of a whole sweep.

MARKER_NAME = rf"{STEP_ID}\.\d+\.json"
FLAG_NAME = rf"{STEP_ID}\.{ATTEMPT_NAME}\.json"
INDEX_NAME = r"\w+\.json\.gz"


def step_prefix(step_id: str) -> str:
    """Starts the names of a step's markers, flags and claims."""
    return f"{step_id}."


def step_of(name: str) -> str:
    return name.partition(".")[0]


def generation_of(name: str) -> int:
    """A marker's, or the turn of a claim."""
    return int(name.split(".")[1])


def marker_name(step_id: str, generation: int) -> str:
    return f"{step_id}.{generation}.json"


def marker(step_id: str, generation: int) -> str:
    return f"{DONE}/{marker_name(step_id, generation)}"


def flag_name(step_id: str, attempt: str) -> str:
    return f"{step_id}.{attempt}.json"


def new_index() -> str:
    return f"{INDEX}/{uuid.uuid4().hex}.json.gz"


# Runs

CLAIM_NAME = r"[\w-]+\.\d+\.json"
RUN_PREFIX = "run-"
RUN_NAME = rf"{RUN_PREFIX}\w+\.json"
CANCELLATION_NAME = r"\d+-\w+\.json"
SCRATCH_NAME = r"[0-9a-f]{32}|visible-[0-9a-f]{16}"


def claim(step_id: str, turn: int) -> str:
    return f"{CLAIMS}/{step_id}.{turn}.json"


def run_name(run_id: str) -> str:
    return f"{RUN_PREFIX}{run_id}.json"


def new_cancellation() -> str:
    return f"{CANCELLATIONS}/{time.time_ns()}-{uuid.uuid4().hex[:6]}.json"


def submission(name: str) -> str:
    return f"{SUBMISSIONS}/{name}.json"


def new_scratch_store() -> str:
    return f"{SCRATCH}/{uuid.uuid4().hex}"


def new_visibility_token() -> str:
    return f"{SCRATCH}/visible-{uuid.uuid4().hex[:16]}"


def new_damage_folder() -> str:
    return f"{DAMAGED}/{_stamp()}"


# Sweeps and searches

PLAN_NAME = rf"{_STAMP}-\w+\.json\.gz"
TRIAL_PREFIX, RUNG_PREFIX = "trial-", "rung-"
SEARCH_RECORD_NAME = rf"({TRIAL_PREFIX}|{RUNG_PREFIX}\d+-)\d+(-\w+)?\.json"


def sweep_folder(name: str) -> str:
    return f"{SWEEPS}/{name}"


def new_plan(name: str, digest: str) -> str:
    return f"{sweep_folder(name)}/{_stamp()}{plan_ending(digest)}"


def plan_ending(digest: str) -> str:
    return f"-{digest}.json.gz"


def search_folder(search_id: str) -> str:
    return f"{SEARCHES}/{search_id}"


def trial(search_id: str, number: int) -> str:
    return f"{search_folder(search_id)}/{TRIAL_PREFIX}{number:05}.json"


def rung(search_id: str, number: int, epoch: int, code: str) -> str:
    return f"{search_folder(search_id)}/{RUNG_PREFIX}{number:05}-{epoch:05}-{code}.json"


def trial_of(path: str) -> int:
    """The number of the trial that a search's record is about."""
    return int(PurePosixPath(path).stem.split("-")[1])


# Data sets

VERSION_NAME, REMOVED_NAME = r"[0-9]+\.json", r"[0-9]+\.removed"
ROWS_NAME = rf"{_SHA256}\{TABLE_SUFFIX}"
IMPORT_PAGE_NAME = r"[0-9a-f]{32}\.json"


def dataset_folder(name: str) -> str:
    return f"{DATASETS}/{name}"


def dataset_version(name: str, version: int | str) -> str:
    return f"{dataset_folder(name)}/{version}.json"


def dataset_removed(name: str, version: int) -> str:
    return f"{dataset_folder(name)}/{version}.removed"


def dataset_rows(name: str, file: str) -> str:
    return f"{dataset_folder(name)}/{file}"


def import_folder(name: str) -> str:
    return f"{dataset_folder(name)}/{CHECKPOINTS}"


def new_import_page(name: str) -> str:
    return f"{import_folder(name)}/{uuid.uuid4().hex}.json"


# Backbones and uploads

BACKBONE_RECORD_NAME = r"\w+\.json"
BACKBONE_RECORDS = f"{BACKBONES}/names"
CODE_ARCHIVE = "code.zip"
UPLOAD_FOLDER_NAME = _SHA256
UPLOAD_NAME = r"(?!\.|Thumbs\.db$|__pycache__$).*(?<!~)"
UPLOAD_FOLDER_PATH = rf"{UPLOADS}/({_SHA256})/"


def backbone_record(folder: Literal["names", "audits", "copies"], checksum: str) -> str:
    return f"{BACKBONES}/{folder}/{checksum[:16]}.json"


def upload_folder(checksum: str) -> str:
    return f"{UPLOADS}/{checksum}"


def upload(checksum: str, name: str) -> str:
    return f"{upload_folder(checksum)}/{name}"


# What a file is, by its whole path

OF_ATTEMPT_PATH = (
    rf"(?:{STEPS}|{FAILURES}|{HEARTBEATS}|{PRUNED})/({STEP_ID})[/.]({ATTEMPT_NAME})(?:/.+|\.json)"
)
HALF_WRITTEN_PATH = (
    rf"({STEPS}|{STAGES}|{UPLOADS}|{DATASETS}|{SWEEPS}|{DONE})/(.+/)?{re.escape(PARTIAL)}\w+"
)
SHARED_STAGE_PATH = rf"{STAGES}/[0-9a-f]{{16}}-\d+\.safetensors\.gz"
SUBMISSION_PATH = rf"{SUBMISSIONS}/\w+\.json"
KINDS_OF_FILE = {
    "Weights": rf"{STEPS}/[^/]+/[^/]+/{WEIGHTS}/.+",
    "Checkpoints": rf"{STEPS}/[^/]+/[^/]+/{CHECKPOINTS}/.+",
    "Features": rf"{STEPS}/{SHARD_ID}/.+(\{FEATURES_SUFFIX}|\{TABLE_SUFFIX})",
    "Shared stages": f"{STAGES}/.+",
    "Tables": rf"{STEPS}/.+\{TABLE_SUFFIX}",
    "Logs": rf"{STEPS}/.+/{LOG_NAME}",
    "Data sets": f"{DATASETS}/.+",
    "Uploads": f"{UPLOADS}/.+",
    "Scratch": f"{SCRATCH}/.+",
    "Records and others": ".+",
}
"""The first that matches counts."""
