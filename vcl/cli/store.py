"""`vcl store`: housekeeping."""

from typing import Annotated

import typer

from vcl.cli.options import StoreOption

app = typer.Typer(help="Look after a store.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def check(
    repair: Annotated[
        bool, typer.Option("--repair", help="Set damaged results aside, to be run again.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Read the whole store, and list what is damaged. Exits with 1 if anything is."""
    from vcl.maintenance.check import StoreCheck
    from vcl.maintenance.repair import set_aside_damage
    from vcl.store.store import Store

    checked = StoreCheck(Store(store))
    for damage in checked.damage:
        print(f"{checked.store.url}/{damage.path} {damage.problem}. {damage.consequence}")
    print(checked.summary)
    left = checked.damage
    if repair and (repairable := [damage for damage in left if damage.to_set_aside]):
        folder = set_aside_damage(checked.store, repairable)
        print(f"Moved what they affect to {folder}. The next run redoes it.")
        left = [damage for damage in left if not damage.to_set_aside]
    elif any(damage.to_set_aside for damage in left):
        print("Restore them, or add --repair to have the next run redo what they affect.")
    raise typer.Exit(1 if left else 0)
