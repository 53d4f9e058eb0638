"""`vcl plan`, `vcl run`, `vcl cancel`, `vcl keep` and `vcl sweeps`."""

import contextlib
import json
import sys
from typing import Annotated, Literal

import typer

import vcl
from vcl.cli.options import (
    AddressOption,
    CodeOption,
    GapsOption,
    NameOption,
    RedoOption,
    StoreOption,
    SweepArguments,
    WhereOption,
)


def plan(
    arguments: SweepArguments,
    store: StoreOption = None,
    where: WhereOption = None,
    code: CodeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    cells: Annotated[bool, typer.Option("--cells", help="Print each cell's settings.")] = False,
) -> None:
    """Validate sweeps, and count the steps that they need."""
    # For a reader, the notes are part of the answer.
    with contextlib.redirect_stderr(sys.stderr if as_json else sys.stdout):
        counts = vcl.plan(*arguments, store=store, where=where, code=code, cells=cells)
    if as_json:
        print(json.dumps(counts))
        return
    for number, cell in enumerate(counts.get("resolved", []), 1):
        place = [f"{name}={value}" for name, value in cell["axes"].items() if value is not None]
        print(f"Cell {number}: {', '.join(place)}")
        for key, value in cell["settings"].items():
            print(f"  {key}: {json.dumps(value, ensure_ascii=False)}")
    print(f"cells     {counts['cells']:>6}")
    for kind in ("encode", "train", "evaluate"):
        print(f"{kind:<9} {counts[kind]['total']:>6} steps, {counts[kind]['todo']} to do")


def run(
    arguments: SweepArguments,
    store: StoreOption = None,
    where: WhereOption = None,
    code: CodeOption = None,
    address: AddressOption = None,
    name: NameOption = None,
    redo: RedoOption = None,
    published: GapsOption = False,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Take every cell through two updates. Keeps nothing.")
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Run in this process, without Ray. Keeps nothing.")
    ] = False,
    submitted: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the steps that are missing, then print the table."""
    vcl.run(
        *arguments,
        store=store,
        where=where,
        code=code,
        address=address,
        name=name,
        redo=redo,
        smoke=smoke,
        debug=debug,
        show=True,
        published=published,
        submitted=submitted,
    )


def cancel(
    arguments: SweepArguments,
    store: StoreOption = None,
    where: WhereOption = None,
    code: CodeOption = None,
) -> None:
    """Stop a sweep's steps, wherever they run. The runs go on with their other steps."""
    counts = vcl.cancel(*arguments, store=store, where=where, code=code)
    print(
        f"Cancelled {counts['unfinished']} unfinished steps, of which {counts['running']} are "
        "running. A training that other cells need goes on. The others keep their checkpoints, "
        "for the next `vcl run`."
    )


def keep(
    arguments: SweepArguments,
    only: Annotated[
        Literal["train"] | None, typer.Option(help="Keep the trainings, and evaluate again.")
    ] = None,
    store: StoreOption = None,
    where: WhereOption = None,
    code: CodeOption = None,
) -> None:
    """Keep results that an edit of their method has outdated. You vouch that it changes none."""
    kept = vcl.keep(*arguments, store=store, where=where, code=code, only=only)
    print(f"Kept {kept['train']} trainings and {kept['evaluate']} evaluations.")


def sweeps(
    stored: Annotated[bool, typer.Option("--stored", help="List the store's sweeps.")] = False,
    store: StoreOption = None,
) -> None:
    """List the shipped sweeps, or those in the store."""
    from vcl.api.sweeps import sweeps

    about = sweeps(stored=stored, store=store)
    width = max(map(len, about), default=0)
    for name, description in about.items():
        print(f"{name:<{width}}  {description}".rstrip())
