"""`vcl cluster check` and `vcl submit`."""

from typing import Annotated

import typer

import vcl
from vcl.cli.options import (
    CodeOption,
    NameOption,
    RedoOption,
    StoreOption,
    SweepArguments,
    WhereOption,
)

app = typer.Typer(help="Work with cluster configs.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def check(
    config: Annotated[
        str, typer.Argument(metavar="CONFIG", help="For `ray up`, KubeRay or Slurm.")
    ],
) -> None:
    """Find the mistakes in a cluster config, offline."""
    from vcl.api.clusters import check_cluster

    check_cluster(config)
    print(f"{config} has no problems that show offline.")


def submit(
    cluster: Annotated[
        str,
        typer.Argument(
            metavar="CONFIG",
            help="A cluster config, or a job server such as http://127.0.0.1:8265.",
        ),
    ],
    arguments: SweepArguments,
    store: StoreOption = None,
    where: WhereOption = None,
    code: CodeOption = None,
    name: NameOption = None,
    redo: RedoOption = None,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Take every cell through two updates, and wait for it.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be sent, and change nothing.")
    ] = False,
) -> None:
    """Plan sweeps here, and run them on a cluster, which is started if need be."""
    vcl.submit(
        cluster,
        *arguments,
        store=store,
        where=where,
        code=code,
        name=name,
        redo=redo,
        smoke=smoke,
        dry_run=dry_run,
    )
