"""`vcl status`, `vcl logs` and `vcl explain`."""

from typing import Annotated

import typer

import vcl
from vcl.cli.options import (
    CodeOption,
    GapsOption,
    StoreOption,
    WhereOption,
)
from vcl.errors import InputError

StepArgument = Annotated[
    str, typer.Argument(metavar="ID", help="A step's id, or its start, as `vcl results` lists it.")
]


def status(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SWEEP [KEY=VALUE]...]", help="Without one: all that is running."),
    ] = None,
    published: GapsOption = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep showing it, until the sweep is done or Ctrl-C.")
    ] = False,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Show a sweep's progress and failures, or all that is running in the store."""
    from vcl.api.steps import show_activity

    if arguments:
        vcl.status(
            *arguments,
            store=store,
            where=where,
            code=code,
            show=True,
            published=published,
            watch=watch,
        )
    elif where or published:
        raise InputError("--where and --published need a sweep.")
    else:
        show_activity(store=store, watch=watch)


def logs(step: StepArgument, store: StoreOption = None) -> None:
    """Print a step's log, over all its attempts."""
    print(vcl.logs(step, store=store))


def explain(step: StepArgument, store: StoreOption = None, code: CodeOption = None) -> None:
    """Print a step's settings, code, data, hardware and time, as YAML."""
    import yaml

    facts = vcl.explain(step, store=store, code=code)
    print(yaml.safe_dump(facts, sort_keys=False, allow_unicode=True, width=1000), end="")
