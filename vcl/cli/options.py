"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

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
    typer.Option(
        "--where", metavar="KEY=VALUE", help="Keep only these cells. != negates. Repeatable."
    ),
]
GapsOption = Annotated[
    bool, typer.Option("--published", help="Show the gaps to the papers' figures.")
]
NameOption = Annotated[str | None, typer.Option(help="The name to store the sweep under.")]
RedoOption = Annotated[
    Literal["train", "evaluate"] | None,
    typer.Option(help="Run these steps again, and those that depend on them."),
]
OverOption = Annotated[
    str | None,
    typer.Option("--over", help="What intervals are over: seeds, videos or both, the default."),
]
CodeOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--code", help="A Python file that defines your own method or backbone. Repeatable."
    ),
]
