"""`vcl results`, `vcl predictions`, `vcl table` and `vcl compare`."""

from typing import Annotated

import typer

from vcl.cli.options import (
    CodeOption,
    OverOption,
    StoreOption,
    SweepArguments,
    WhereOption,
    open_results,
    resolve_plan,
)

_PREDICTIONS_SHOWN = 100
"""In the formats for reading. CSV, JSON and Parquet hold all."""

FormatOption = Annotated[
    str | None,
    typer.Option(
        "--format",
        help="terminal, markdown, latex, csv, json or parquet. The default follows --out.",
    ),
]
OutOption = Annotated[
    str | None, typer.Option("--out", help="A file or URL to write, in place of standard output.")
]
MetricOption = Annotated[
    list[str] | None, typer.Option("--metric", help="Metrics, separated by commas or repeated.")
]
BaselineOption = typer.Option(
    "--baseline", metavar="KEY=VALUE", help="The cells to compare with. Repeat it to narrow them."
)


def results(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SWEEP [KEY=VALUE]...]", help="With no sweep, the whole store."),
    ] = None,
    format: FormatOption = None,
    out: OutOption = None,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """List the result of each cell and seed."""
    from vcl.errors import InputError
    from vcl.report.render.files import choose_format, export, frame_text
    from vcl.report.results.frames import results_frame, store_frame

    format, opened = choose_format(format, out), open_results(store)
    if arguments:
        plan = resolve_plan(arguments, opened, where, code)
        title, frame = plan.name, results_frame(plan, opened)
    elif where:
        raise InputError("--where selects cells of a sweep. Name one, or leave --where out.")
    else:
        opened.check_exists()
        title, frame = opened.url, store_frame(opened)
    export(frame, lambda: frame_text(title, frame), format, out)


def predictions(
    arguments: SweepArguments,
    format: FormatOption = None,
    out: OutOption = None,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """List each test prediction, with its video, class and score."""
    import polars as pl

    from vcl.report.render.files import choose_format, export, frame_text
    from vcl.report.results.predictions import predictions_frame
    from vcl.report.results.runs import SweepResults

    format, opened = choose_format(format, out), open_results(store)
    plan = resolve_plan(arguments, opened, where, code)
    frame = predictions_frame(SweepResults(plan, opened))
    shown = frame.head(_PREDICTIONS_SHOWN).with_columns(pl.col("score", "class_score").round(4))
    title = f"{plan.name}: {len(shown):,} of {len(frame):,} predictions"
    export(frame, lambda: frame_text(title, shown.drop("video")), format, out)


def table(
    arguments: SweepArguments,
    rows: Annotated[list[str] | None, typer.Option("--rows", help="Axes down the side.")] = None,
    columns: Annotated[list[str] | None, typer.Option("--columns", help="Axes on top.")] = None,
    metric: MetricOption = None,
    published: Annotated[
        bool, typer.Option("--published", help="Set the papers' figures beside the cells.")
    ] = False,
    over: OverOption = None,
    format: FormatOption = None,
    out: OutOption = None,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Print each cell's mean and 95% interval."""
    from vcl.planning.table_block import with_interval_over
    from vcl.report.render.files import choose_format, export
    from vcl.report.render.terminal import print_warnings
    from vcl.report.tables.table import build_table
    from vcl.report.tables.text import table_text

    format, opened = choose_format(format, out), open_results(store)
    built = build_table(
        with_interval_over(resolve_plan(arguments, opened, where, code), over),
        opened,
        rows=split_names(rows),
        columns=split_names(columns),
        metrics=split_names(metric),
        published=published,
    )
    export(built.frame, lambda: table_text(built), format, out)
    print_warnings(built.warnings)


def compare(
    arguments: SweepArguments,
    baseline: Annotated[list[str], BaselineOption],
    metric: MetricOption = None,
    json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    format: FormatOption = None,
    out: OutOption = None,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Test which differences from a baseline stand out from the noise."""
    from vcl.report.render.files import choose_format, export
    from vcl.report.render.terminal import print_warnings
    from vcl.report.results.baselines import pairs_with
    from vcl.report.results.compare import compare
    from vcl.report.results.runs import SweepResults
    from vcl.report.tables.comparison import comparison_text
    from vcl.report.tables.table import choose_metrics

    format, opened = choose_format("json" if json else format, out), open_results(store)
    sweep = SweepResults(resolve_plan(arguments, opened, where, code), opened)
    metrics = choose_metrics(sweep, split_names(metric))
    comparison = compare(sweep, pairs_with(sweep, baseline), metrics if metric else metrics[:1])
    export(comparison.frame, lambda: comparison_text(comparison), format, out)
    print_warnings(comparison.warnings)


def split_names(options: list[str] | None) -> list[str]:
    return [name.strip() for each in options or [] for name in each.split(",") if name.strip()]
