"""The arguments and options that commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vcl.errors import InputError

if TYPE_CHECKING:
    from vcl.planning.plan import Plan
    from vcl.store.store import Store

SweepArguments = Annotated[
    list[str],
    typer.Argument(
        metavar="SWEEP [KEY=VALUE]...",
        help="A file, URL, shipped name or stored name. KEY=VALUE sets a key, and KEY=A,B an axis.",
    ),
]
StoreOption = Annotated[
    str | None,
    typer.Option("--store", help="A path or URL. The default is $VCL_STORE, else ./vcl-store."),
]
AddressOption = Annotated[
    str | None,
    typer.Option("--address", help="A running Ray cluster, such as `auto` or HOST:6379."),
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="KEY=VALUE", help="Keep only these cells. Repeatable."),
]
CodeOption = Annotated[
    list[Path] | None,
    typer.Option("--code", help="A Python file that defines a method of your own. Repeatable."),
]


def notify(message: str) -> None:
    print(message, file=sys.stderr)


def resolve_plans(
    arguments: list[str], store: "Store", where: list[str] | None, code: list[Path] | None
) -> "list[Plan]":
    from vcl.methods.registry import CodeFile, Registry
    from vcl.planning.overrides import split_arguments
    from vcl.planning.planner import Planner

    sweeps, overrides = split_arguments(arguments)
    planner = Planner(store, Registry(map(CodeFile.read, code or [])))
    return [planner.plan(sweep, overrides, where or []) for sweep in sweeps]


def resolve_plan(
    arguments: list[str], store: "Store", where: list[str] | None, code: list[Path] | None
) -> "Plan":
    plans = resolve_plans(arguments, store, where, code)
    if len(plans) > 1:
        raise InputError(f"This command takes one sweep, and got {len(plans)}.")
    return plans[0]
