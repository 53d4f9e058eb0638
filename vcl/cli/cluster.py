"""`vcl cluster check` and `vcl submit`."""

from typing import Annotated

import typer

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
    from vcl.cluster.check import checked_config
    from vcl.cluster.slurm_config import read_slurm_config

    if read_slurm_config(config) is None:
        checked_config(config)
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
    from vcl.api.workspace import Workspace
    from vcl.cluster import submit as submitting
    from vcl.driver.run import RunOptions

    target = submitting.open_target(cluster)
    options = RunOptions(name=name, redo=redo, smoke=smoke)
    planner = Workspace(store, code).planner
    submission = submitting.submit(target, planner, arguments, where or [], options, dry_run)
    print(submission.summary)
    width = max(map(len, submission.commands), default=0) + 1
    for purpose, command in submission.commands.items():
        print(f"  {purpose + ':':<{width}}  {command}")
    raise typer.Exit(1 if submission.failed else 0)
