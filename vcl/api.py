"""The commands as Python functions. Each takes sweeps and `KEY=VALUE` overrides, as they do."""

import contextlib
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from vcl.driver.planner import Planner
from vcl.driver.queue import count_steps
from vcl.driver.run import RunOptions, run_sweeps
from vcl.errors import InputError, notify
from vcl.methods.registry import CodeFile, Registry
from vcl.report.results.frames import results_frame, store_frame
from vcl.report.tables.table import build_table
from vcl.store.store import Store

if TYPE_CHECKING:
    import torch

Location = str | os.PathLike[str]


def plan(
    *arguments: Location,
    store: Location | None = None,
    where: str | Sequence[str] = (),
    code: Location | Sequence[Location] = (),
) -> dict[str, Any]:
    """Validate sweeps, and count their cells and distinct steps, as `vcl plan --json` does."""
    planner = _planner(store, code)
    plans = planner.plan_all(_texts(arguments), _texts(where))
    for note in planner.notes(plans):
        notify(note)
    return count_steps(plans, planner.store)


def run(
    *arguments: Location,
    store: Location | None = None,
    where: str | Sequence[str] = (),
    code: Location | Sequence[Location] = (),
    address: str | None = None,
    name: str | None = None,
    redo: Literal["train", "evaluate"] | None = None,
    smoke: bool = False,
    debug: bool = False,
) -> pl.DataFrame:
    """Run the missing steps, and return what `results` would. A failure shows in `status`."""
    planner = _planner(store, code)
    options = RunOptions(address=address, name=name, redo=redo, smoke=smoke, debug=debug)
    with run_sweeps(planner, _texts(arguments), _texts(where), options) as outcome:
        frames = [results_frame(each, outcome.store) for each in outcome.plans]
    return pl.concat(frames, how="diagonal_relaxed")


def results(
    *arguments: Location,
    store: Location | None = None,
    where: str | Sequence[str] = (),
    code: Location | Sequence[Location] = (),
) -> pl.DataFrame:
    """A row for each cell and seed. With no sweep: the whole store, each setting a column."""
    planner = _planner(store, code)
    _note_if_absent(planner.store)
    if not arguments and not where:
        return store_frame(planner.store)
    return results_frame(planner.plan_one(_texts(arguments), _texts(where)), planner.store)


def table(
    *arguments: Location,
    store: Location | None = None,
    where: str | Sequence[str] = (),
    code: Location | Sequence[Location] = (),
    metric: str | Sequence[str] = (),
    published: bool = False,
) -> pl.DataFrame:
    """A row for each cell and metric: the axes, `metric`, `mean`, `low`, `high` and `n`."""
    planner = _planner(store, code)
    _note_if_absent(planner.store)
    sweep = planner.plan_one(_texts(arguments), _texts(where))
    built = build_table(sweep, planner.store, metrics=_texts(metric) or None, published=published)
    for warning in built.warnings:
        notify(warning)
    return built.frame


def load(
    train_id: str, *, store: Location | None = None, code: Location | Sequence[Location] = ()
) -> "torch.nn.Module":
    """A finished training's method with its backbone, on the CPU and in evaluation mode."""
    if not isinstance(train_id, str):
        raise InputError(
            f"vcl.load takes a train_id from vcl.results, not {train_id!r}. "
            "An untrained method has none."
        )
    # DeepSpeed logs to whatever is standard output as it is imported.
    with contextlib.redirect_stdout(sys.stderr):
        from vcl.worker.restore import load_method

    planner = _planner(store, code)
    return load_method(planner.store, train_id, planner.registry)


def _planner(store: Location | None, code: Location | Sequence[Location]) -> Planner:
    return Planner(Store(store), Registry(map(CodeFile.read, _texts(code))))


def _note_if_absent(store: Store) -> None:
    if not store.exists:
        notify(store.describe_absence())


def _texts(values: Location | Sequence[Location]) -> list[str]:
    return [os.fspath(it) for it in ([values] if isinstance(values, str | os.PathLike) else values)]
