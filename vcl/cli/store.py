"""`vcl store`: housekeeping."""

from typing import Annotated

import typer

from vcl.cli.options import CodeOption, StoreOption, SweepArguments, WhereOption

app = typer.Typer(help="Look after a store.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def check(
    repair: Annotated[
        bool, typer.Option("--repair", help="Set damaged results aside, to be run again.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Read the whole store, and list what is damaged. Exits with 1 if anything is."""
    from vcl.api import housekeeping

    raise typer.Exit(0 if housekeeping.check_store(store=store, repair=repair) else 1)


@app.command()
def size(store: StoreOption = None) -> None:
    """Show what takes the space: by kind of file, and by stored sweep."""
    from vcl.api import housekeeping

    housekeeping.show_size(store=store)


@app.command()
def prune(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SWEEP]...", help="Delete only these sweeps' weights or features."),
    ] = None,
    weights: Annotated[
        bool, typer.Option("--weights", help="Also delete trained weights. Results stay.")
    ] = False,
    features: Annotated[
        bool, typer.Option("--features", help="Also delete stored features. Results stay.")
    ] = False,
    unused_features: Annotated[
        bool, typer.Option("--unused-features", help="Also delete those of no data set's videos.")
    ] = False,
    older_than: Annotated[
        float,
        typer.Option(metavar="DAYS", help="Unfinished work is abandoned after this long."),
    ] = 7,
    yes: Annotated[bool, typer.Option("--yes", help="Delete, and not only show.")] = False,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Show the files that no result needs, and with --yes delete them."""
    from vcl.api import housekeeping

    housekeeping.prune(
        *arguments or [],
        store=store,
        where=where,
        code=code,
        weights=weights,
        features=features,
        unused_features=unused_features,
        older_than=older_than,
        yes=yes,
    )


@app.command()
def copy(
    arguments: SweepArguments,
    to: Annotated[str, typer.Option("--to", help="A path or URL: a new store, or one to add to.")],
    no_weights: Annotated[
        bool, typer.Option("--no-weights", help="Leave trained weights out, as if pruned.")
    ] = False,
    no_features: Annotated[
        bool, typer.Option("--no-features", help="Leave stored features out.")
    ] = False,
    where: WhereOption = None,
    store: StoreOption = None,
    code: CodeOption = None,
) -> None:
    """Copy sweeps and their results to another store. Repeat it to resume, or to catch up."""
    from vcl.api import housekeeping

    housekeeping.copy(
        *arguments,
        store=store,
        where=where,
        code=code,
        to=to,
        weights=not no_weights,
        features=not no_features,
    )
