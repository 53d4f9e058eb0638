"""`vcl features`, `vcl export` and `vcl predict`."""

from typing import Annotated

import typer

import vcl
from vcl.cli.options import AddressOption, CodeOption, StoreOption, SweepArguments, WhereOption
from vcl.cli.steps import StepArgument
from vcl.cli.tables import FormatOption, OutOption, shown_as
from vcl.errors import notify


def features(
    arguments: SweepArguments,
    by_frame: Annotated[
        bool, typer.Option("--by-frame", help="A feature for each frame, not one for the clip.")
    ] = False,
    format: FormatOption = None,
    out: OutOption = None,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
    address: AddressOption = None,
) -> None:
    """List each video with its frozen feature, encoding those that the store lacks."""
    from vcl.api.features import features

    features(
        *arguments,
        store=store,
        where=where,
        code=code,
        by_frame=by_frame,
        address=address,
        format=shown_as(format, out),
        out=out,
    )


def export(
    step: StepArgument,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Write the model of a training or an evaluation to a folder that needs no store."""
    notify(f"Wrote {vcl.export(step, folder, store=store, code=code)}")


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A folder from `vcl export`.")],
    videos: Annotated[
        list[str], typer.Argument(metavar="VIDEO...", help="Files or folders, by path or URL.")
    ],
    examples: Annotated[
        str | None,
        typer.Option(
            "--examples", metavar="FOLDER", help="A few-shot model's classes, one to a subfolder."
        ),
    ] = None,
    format: FormatOption = None,
    out: OutOption = None,
    code: CodeOption = None,
) -> None:
    """Classify videos with an exported model."""
    vcl.predict(model, videos, examples=examples, code=code, format=shown_as(format, out), out=out)
