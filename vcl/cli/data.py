"""`vcl data`: add data sets, look at them, and remove them."""

from pathlib import Path
from typing import Annotated

import typer

from vcl.cli.options import AddressOption, StoreOption

app = typer.Typer(help="Add data sets, look at them, and remove them.", no_args_is_help=True)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="What sweeps will call it, in data.name.")],
    root: Annotated[str, typer.Argument(help="The path or URL that the videos are under.")],
    format: Annotated[
        str | None,
        typer.Option(
            help="folders, csv, ucf101, hmdb51, ssv2, kinetics, vclimb or few-shot-lists. "
            "The default is folders, or csv with --annotations."
        ),
    ] = None,
    annotations: Annotated[
        list[str] | None, typer.Option(help="An annotation file, or a folder of them. Repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(help="A list's headers, as in path=video_id,label=verb.")
    ] = None,
    split: Annotated[int, typer.Option(help="The official split of ucf101 or hmdb51: 1 to 3.")] = 1,
    class_names: Annotated[
        str | None, typer.Option(help="A file that names the classes, where labels are numbers.")
    ] = None,
    class_split: Annotated[
        str | None,
        typer.Option(help="Few-shot classes: counts in sorted order, as 10/5/5, or a JSON file."),
    ] = None,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Import though listed videos are missing.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Add a new version under a name that is taken.")
    ] = False,
    time_limit: Annotated[
        float, typer.Option(help="Seconds that one video may take to decode.")
    ] = 120,
    address: AddressOption = None,
    store: StoreOption = None,
) -> None:
    """Check the videos under a path or URL, and add them to the store. Repeat it to resume."""
    from vcl.api import data

    data.add_data(
        name,
        root,
        format=format,
        annotations=annotations,
        columns=",".join(columns or []),
        split=split,
        class_names=class_names,
        class_split=class_split,
        allow_missing=allow_missing,
        replace=replace,
        time_limit=time_limit,
        address=address,
        store=store,
    )


@app.command()
def show(
    name: Annotated[str, typer.Argument(help="A data set. NAME@1 is its first version.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it, as JSON.")] = False,
    store: StoreOption = None,
) -> None:
    """Show a data set's counts, splits, missing and excluded videos, and leaks."""
    from vcl.api import data

    data.show_data(name, as_json=as_json, store=store)


@app.command("list")
def list_datasets(store: StoreOption = None) -> None:
    """List the store's data sets, and the benchmarks that are not added."""
    from vcl.api import data

    data.list_data(store=store)


@app.command()
def move(
    name: Annotated[str, typer.Argument(help="A data set.")],
    root: Annotated[str, typer.Argument(help="The path or URL that its videos are now under.")],
    store: StoreOption = None,
) -> None:
    """Point a data set at its videos' new place. It needs no lists, and decodes nothing."""
    from vcl.api import data

    data.move_data(name, root, store=store)


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="A data set. All its versions are removed.")],
    yes: Annotated[bool, typer.Option("--yes", help="Remove it, and not only show.")] = False,
    store: StoreOption = None,
) -> None:
    """Show what depends on a data set, and with --yes remove its records. The videos stay."""
    from vcl.api import data

    data.remove_data(name, yes=yes, store=store)


@app.command("frames")
def save_frames(
    video: Annotated[str, typer.Argument(help="A video file or a frame folder, as a path or URL.")],
    out: Annotated[Path, typer.Option(help="F.png for the frames in a row, F.npy for T×H×W×3.")],
    frames: Annotated[int, typer.Option(help="How many frames to take.")] = 8,
) -> None:
    """Save the frames that a model would get from a video: upright, before resizing."""
    from vcl.api import data

    data.save_frames(video, out, frames=frames)
