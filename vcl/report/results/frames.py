"""Results as Polars frames, with a row for each cell and seed."""

from collections.abc import Hashable, Sequence

import polars as pl

from vcl.planning.resolver import Resolver
from vcl.planning.stored import stored_plans
from vcl.protocols.registry import in_order
from vcl.report.results.axes import value_column, with_axes
from vcl.report.results.runs import RunResult, SweepResults, results_of
from vcl.store.records import step_key, step_revision


def results_frame(sweep: SweepResults) -> pl.DataFrame:
    """The axes, `seed`, `status`, the metrics, `train_id` and `eval_id`."""
    cells = [run.cell for run in sweep.plan.runs]
    runs = _run_columns(sweep.runs, sweep.metric_names())
    return with_axes(sweep.plan, cells, sweep.with_leaks(cells, runs))


def store_frame(resolver: Resolver) -> pl.DataFrame:
    """Each distinct run of the stored sweeps: `sweeps`, every setting, then as `results_frame`."""
    plans = [resolver.with_present_methods(plan) for plan in stored_plans(resolver.store)]
    sweeps = results_of(plans, resolver.store)
    # A run that several sweeps share, or that a new revision replaces, must not count twice.
    copies: dict[Hashable, list[tuple[SweepResults, RunResult]]] = {}
    for sweep in sweeps:
        for result in sweep.runs:
            key = (result.run.seed, *map(step_key, result.run.step_ids))
            copies.setdefault(key, []).append((sweep, result))

    newest = [max(group, key=lambda copy: _revision(copy[1])) for group in copies.values()]
    settings = [sweep.plan.cells[result.run.cell].settings for sweep, result in newest]
    leaks = [sweep.leak_of(result.run.cell) for sweep, result in newest]
    names = [sorted({sweep.plan.name for sweep, _ in group}) for group in copies.values()]
    metrics = in_order(["accuracy", *(name for sweep in sweeps for name in sweep.metric_names())])
    return pl.DataFrame(
        [
            pl.Series("sweeps", names, pl.List(pl.String)),
            *(
                value_column(key, [each.get(key) for each in settings])
                for key in sorted({key for each in settings for key in each})
            ),
            *_run_columns([result for _, result in newest], metrics).get_columns(),
            *([pl.Series("leak", leaks, pl.String)] if any(leaks) else []),
        ]
    )


def _revision(result: RunResult) -> int:
    return step_revision(result.run.evaluations[-1].id)


def _run_columns(results: Sequence[RunResult], metrics: Sequence[str]) -> pl.DataFrame:
    rows = [
        (result.run.seed, result.status, *map(result.metrics.get, metrics), *_ids(result))
        for result in results
    ]
    schema = [
        ("seed", pl.Int64),
        ("status", pl.String),
        *((name, pl.Float64) for name in metrics),
        ("train_id", pl.String),
        ("eval_id", pl.String),
    ]
    return pl.DataFrame(rows, schema, orient="row")


def _ids(result: RunResult) -> tuple[str | None, str]:
    if result.status == "outdated":
        # The steps that made the numbers, and not those that will replace them.
        return result.markers[-1].parent, result.markers[-1].step_id
    run = result.run
    return run.train_ids[-1] if run.train_ids else None, run.evaluations[-1].id
