"""`vcl store copy`: sweeps, with all that their tables, reports and further runs need."""

from collections import Counter
from collections.abc import Sequence

from vcl.backbones.audit import verdict_path
from vcl.backbones.catalog import RECORD
from vcl.backbones.copies import copy_in, listing_path
from vcl.backbones.hub import SENTENCE_ENCODER
from vcl.errors import InputError, notify
from vcl.maintenance.copy_datasets import dataset_records
from vcl.maintenance.copy_files import FileCopier
from vcl.maintenance.copy_steps import Outcome, StepCopier
from vcl.planning.plan import Plan
from vcl.planning.stored import store_plan, stored_plan
from vcl.store import paths
from vcl.store.ledger import Ledger
from vcl.store.store import Store

_OUTCOMES: dict[Outcome, str] = {
    "present": "the target has its own result or attempt",
    "unmatched": "they come from another attempt at the training than the target's",
    "unfinished": "they are not done",
}


def copy_sweeps(
    source: Store, target: Store, plans: Sequence[Plan], weights: bool, features: bool
) -> str:
    """Returns what was done, for the user. Markers go last, after all that they rest on."""
    if source.url == target.url:
        raise InputError(f"--to is {target.url}, which is the store to copy from.")
    files = FileCopier(source, target)
    steps = StepCopier(files, plans, weights)
    datasets = dataset_records(source, target, steps.datasets())
    target.check_writable()
    for path, content in datasets.items():
        if not target.files.create(path, content):
            raise InputError(f"{target.url}/{path} was added during the copy. Repeat the command.")
    backbones = {step.weights for plan in plans for step in plan.steps.values()}
    _copy_backbones(files, backbones, with_models=weights)
    names = [_copy_plan(files, plan) for plan in plans]
    shards = steps.copy_features() if features else 0
    counts = steps.copy()
    Ledger(target).write_index()
    return _summary(target, names, counts, shards)


def _copy_backbones(files: FileCopier, weights_ids: set[str], with_models: bool) -> None:
    source, target, models = files.source, files.target, set(weights_ids)
    for path in source.files.paths(paths.BACKBONE_RECORDS, pattern=paths.BACKBONE_RECORD_NAME):
        info = source.read(path, RECORD.validate_json)
        if info.weights_id not in weights_ids:
            continue
        files.copy(path)
        if target.read(path, RECORD.validate_json).weights_id != info.weights_id:
            notify(f"{info.name} means other weights in {target.url}, so cannot run there.")
        if not info.aligned:
            models.add(SENTENCE_ENCODER)
    for path in filter(source.files.exists, map(verdict_path, weights_ids)):
        files.copy(path)
    for path in (listing_path(it) for it in models if with_models and copy_in(source, it)):
        target.files.create(path, files.with_uploads(source.read(path, bytes)))


def _copy_plan(files: FileCopier, plan: Plan) -> str:
    """Returns its name in the target: its own, unless that means another sweep in either store."""
    if plan.search:
        _copy_search(files, plan.search.id)
    copy = Plan.from_bytes(files.with_uploads(plan.to_bytes()))
    ours, theirs = stored_plan(files.source, plan.name), stored_plan(files.target, plan.name)
    keeps_name = ours and _is_same(ours, plan) and (not theirs or _is_same(theirs, copy))
    return store_plan(files.target, copy, plan.name if keeps_name else None)


def _is_same(stored: Plan, plan: Plan) -> bool:
    if plan.search:
        return stored.search == plan.search
    return stored == plan.model_copy(update={"methods": {}})


def _copy_search(files: FileCopier, search_id: str) -> None:
    folder = paths.search_folder(search_id)
    for prefix in (paths.TRIAL_PREFIX, paths.RUNG_PREFIX):
        for path in files.source.files.paths(folder, prefix, paths.SEARCH_RECORD_NAME):
            if not files.copy(path) and prefix == paths.TRIAL_PREFIX:
                return notify(f"{files.target.url} has drawn other trials, and keeps its own.")


def _summary(target: Store, names: Sequence[str], counts: Counter[Outcome], shards: int) -> str:
    lines = [f"Copied {counts['copied']:,} of {counts.total():,} steps to {target.url}."]
    lines += [f"Copied {shards:,} shards of features."] if shards else []
    lines += [f"Left out {counts[it]:,}: {why}." for it, why in _OUTCOMES.items() if counts[it]]
    return "\n".join([*lines, f"Stored there as {', '.join(names)}"])
