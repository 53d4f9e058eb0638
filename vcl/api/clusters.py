"""Checking a cluster's config, and sending sweeps to it."""

from vcl.api.workspace import Argument, Code, Location, Texts, Workspace, text, texts
from vcl.cluster import submit as submitting
from vcl.cluster.check import checked_config
from vcl.cluster.slurm_config import read_slurm_config
from vcl.driver.run import RunOptions
from vcl.errors import RunError
from vcl.store.records import Redo


def check_cluster(config: Location) -> None:
    """Raises `InputError` for the mistakes that show offline."""
    if read_slurm_config(text(config)) is None:
        checked_config(text(config))


def submit(
    cluster: Location,
    *arguments: Argument,
    store: Location | None = None,
    where: Texts = None,
    code: Code = None,
    name: str | None = None,
    redo: Redo | None = None,
    smoke: bool = False,
    dry_run: bool = False,
) -> None:
    """Plan sweeps here, start them on a cluster, and print how to follow them."""
    target, workspace = submitting.open_target(text(cluster)), Workspace(store, code)
    names, options = workspace.names(arguments), RunOptions(name=name, redo=redo, smoke=smoke)
    submission = submitting.submit(target, workspace.planner, names, texts(where), options, dry_run)
    print(submission.summary)
    width = max(map(len, submission.commands), default=0) + 1
    for purpose, command in submission.commands.items():
        print(f"  {purpose + ':':<{width}}  {command}")
    if submission.failed:
        raise RunError("Its output is above.")
