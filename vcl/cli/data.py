"""`vcl data`: add data sets, look at them, and remove them."""

from pathlib import Path
from typing import Annotated

import typer

from vcl.cli.options import AddressOption, StoreOption, notify

app = typer.Typer(help="Add data sets, look at them, and remove them.", no_args_is_help=True)


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="What sweeps will call it, in data.name.")],
    root: Annotated[str, typer.Argument(help="The path or URL that the videos are under.")],
    format: Annotated[
        str | None,
        typer.Option(
            help="folders (the default), csv, ucf101, hmdb51, ssv2, kinetics, vclimb or "
            "few-shot-lists."
        ),
    ] = None,
    annotations: Annotated[
        list[str] | None, typer.Option(help="An annotation file, or a folder of them. Repeatable.")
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
        float, typer.Option(min=1, max=86_400, help="Seconds that one video may take to decode.")
    ] = 120,
    address: AddressOption = None,
    store: StoreOption = None,
) -> None:
    """Check the videos under a path or URL, and add them to the store. Repeat it to resume."""
    import os
    from functools import partial

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from vcl.data.catalog import open_dataset
    from vcl.data.importers.pipeline import import_dataset
    from vcl.data.importers.plan import plan_import
    from vcl.data.manifests import versions
    from vcl.data.probe import probe_videos
    from vcl.data.summary import describe, describe_changes
    from vcl.errors import InputError
    from vcl.store.store import Store

    opened = Store(store)
    plan = plan_import(
        opened,
        name,
        root,
        format=format,
        annotations=annotations or [],
        split=split,
        class_names=class_names,
        class_split=class_split,
        allow_missing=allow_missing,
        replace=replace,
    )
    for note in plan.notes:
        notify(note)
    if address:
        from vcl.tune.remote_probe import probe_on_cluster

        probe = partial(probe_on_cluster, address=address, time_limit=time_limit)
    else:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        probe = partial(probe_videos, workers=cores or 1, time_limit=time_limit)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("Checking videos", total=len(plan.footage))
        dataset = import_dataset(opened, plan, probe, lambda n: bar.update(task, completed=n))
    print(describe(dataset))
    if earlier := [it for it in versions(opened, name) if it < plan.version]:
        try:
            print(describe_changes(open_dataset(opened, f"{name}@{earlier[-1]}"), dataset))
        except InputError:
            notify("The version before this one is damaged, so the two cannot be compared.")


@app.command()
def show(
    name: Annotated[str, typer.Argument(help="A data set. NAME@1 is its first version.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it, as JSON.")] = False,
    store: StoreOption = None,
) -> None:
    """Show a data set's counts, splits, missing and excluded videos, and leaks."""
    import json

    from vcl.data.catalog import open_dataset
    from vcl.data.summary import describe, known_datasets, summarise
    from vcl.store.store import Store

    opened = Store(store)
    dataset, others = open_dataset(opened, name), known_datasets(opened)
    if as_json:
        print(json.dumps(summarise(dataset, others), indent=2, ensure_ascii=False))
    else:
        print(describe(dataset, others))


@app.command("list")
def list_datasets(store: StoreOption = None) -> None:
    """List the store's data sets, and the benchmarks that are not added."""
    from vcl.data.summary import known_datasets
    from vcl.store.store import Store

    opened = Store(store)
    if not opened.exists:
        notify(opened.describe_absence())
    datasets = known_datasets(opened)
    width = max(len(dataset.reference) for dataset in datasets)
    for dataset in datasets:
        place = dataset.root or "not added"
        print(f"{dataset.reference:<{width}} {len(dataset.classes):>4} classes  {place}")


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="A data set. All its versions are removed.")],
    yes: Annotated[bool, typer.Option("--yes", help="Remove it, and not only show.")] = False,
    store: StoreOption = None,
) -> None:
    """Show what depends on a data set, and with --yes remove its records. The videos stay."""
    from vcl.maintenance.remove_dataset import DatasetRemoval
    from vcl.store.store import Store

    removal = DatasetRemoval(Store(store), name)
    print(removal.describe())
    if yes:
        removal.carry_out()
    print(f"Removed {name}." if yes else "Nothing was removed. Add --yes to remove it.")


@app.command("frames")
def save_frames(
    video: Annotated[str, typer.Argument(help="A video file or a frame folder, as a path or URL.")],
    out: Annotated[Path, typer.Option(help="F.png for the frames in a row, F.npy for T×H×W×3.")],
    frames: Annotated[int, typer.Option(help="How many frames to take.")] = 8,
) -> None:
    """Save the frames that a model would get from a video: upright, before resizing."""
    import numpy as np
    from matplotlib.image import imsave

    from vcl.config.settings import MAX_FRAMES
    from vcl.data.decode import read_frames
    from vcl.errors import InputError

    if out.suffix.lower() not in (".png", ".npy"):
        raise InputError(f"--out is {out}. Use a name that ends in .png or .npy.")
    if not 1 <= frames <= MAX_FRAMES:
        raise InputError(f"--frames is {frames}. Use 1 to {MAX_FRAMES}.")
    clip = read_frames(video, frames)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("wb") as file:
            if out.suffix.lower() == ".npy":
                np.save(file, clip)
            else:
                imsave(file, np.hstack(list(clip)), format="png")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from error
    notify(f"Wrote {frames} frames of {clip.shape[2]}×{clip.shape[1]} to {out}")
