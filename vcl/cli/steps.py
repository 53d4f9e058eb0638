"""`vcl status`, `vcl logs` and `vcl explain`."""

from typing import Annotated

import typer

from vcl.cli.options import (
    CodeOption,
    GapsOption,
    StoreOption,
    SweepArguments,
    WhereOption,
    open_results,
    resolve_plans,
)

StepArgument = Annotated[
    str, typer.Argument(metavar="ID", help="A step's id, or its start, as `vcl results` lists it.")
]


def status(
    arguments: SweepArguments,
    published: GapsOption = False,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Show a sweep's progress, and its failures grouped by cause."""
    from vcl.report.render.terminal import print_text
    from vcl.report.results.runs import SweepResults
    from vcl.report.tables.gaps import gaps_table
    from vcl.report.tables.status import status_tables
    from vcl.report.tables.table import tabulate
    from vcl.store.ledger import Ledger

    opened = open_results(store)
    plans, ledger = resolve_plans(arguments, opened, where, code), Ledger(opened)
    sweeps = [SweepResults(plan, opened, ledger) for plan in plans]
    tables = [each for sweep in sweeps for each in status_tables(sweep)]
    if published:
        tables.append(gaps_table([tabulate(sweep, published=True) for sweep in sweeps]))
    for index, table in enumerate(tables):
        if index:
            print()
        print_text(table)


def logs(step: StepArgument, store: StoreOption = None) -> None:
    """Print a step's log, over all its attempts."""
    from vcl.report.results.explain import step_log

    print(step_log(open_results(store), step))


def explain(step: StepArgument, store: StoreOption = None) -> None:
    """Print a step's settings, code, data, hardware and time, as YAML."""
    import yaml

    from vcl.report.results.explain import explain_step

    facts = explain_step(open_results(store), step)
    print(yaml.safe_dump(facts, sort_keys=False, allow_unicode=True, width=1000), end="")
