"""`vcl export` and `vcl predict`."""

from typing import Annotated

import typer

from vcl.cli.options import CodeOption, StoreOption, notify, open_registry, open_results
from vcl.cli.steps import StepArgument
from vcl.cli.tables import FormatOption, OutOption


def export(
    step: StepArgument,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Write the model of a training or an evaluation to a folder that needs no store."""
    from vcl.inference.export import export_model

    notify(f"Wrote {export_model(open_results(store), step, folder, open_registry(code))}")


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
    from vcl.inference.predict import predict_videos
    from vcl.report.render import files

    format = files.choose_format(format, out)
    frame = predict_videos(model, videos, examples, open_registry(code))
    rounded = frame.with_columns(frame["score"].round(3))
    files.export(frame, lambda: files.frame_text(model, rounded), format, out)
