"""`vcl estimate`."""

import json
from typing import Annotated

import typer

import vcl
from vcl.cli.options import CodeOption, StoreOption, SweepArguments, WhereOption
from vcl.costs.cards import CARDS

_GPU_HELP = f"Count for one of {', '.join(CARDS)}, and do not time this machine."


def estimate(
    arguments: SweepArguments,
    store: StoreOption = None,
    where: WhereOption = None,
    code: CodeOption = None,
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help=_GPU_HELP)] = None,
    price: Annotated[float | None, typer.Option(help="What an hour of the device costs.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate the hours, memory and storage that the missing steps need."""
    costs = vcl.estimate(
        *arguments, store=store, where=where, code=code, gpu=gpu, price=price, show=not as_json
    )
    if as_json:
        print(json.dumps(costs))
