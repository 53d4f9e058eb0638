"""Looking after a store. Each function prints what it found."""

from vcl.api.workspace import Argument, Code, Location, Texts, Workspace, text
from vcl.errors import InputError
from vcl.maintenance.check import StoreCheck
from vcl.maintenance.copy import copy_sweeps
from vcl.maintenance.prune import FEATURES, Prune
from vcl.maintenance.repair import set_aside_damage
from vcl.maintenance.size import files_table, size_tables
from vcl.planning.encoding import ShardPlanner
from vcl.report.render.terminal import print_text
from vcl.store.store import Store


def check_store(*, store: Location | None = None, repair: bool = False) -> bool:
    """Read the whole store, and say whether it is free of damage, after any `repair`."""
    checked = StoreCheck(Store(store))
    for damage in checked.damage:
        print(f"{checked.store.url}/{damage.path} {damage.problem}. {damage.consequence}")
    print(checked.summary)
    repairable = [damage for damage in checked.damage if damage.to_set_aside]
    if repairable and repair:
        folder = set_aside_damage(checked.store, repairable)
        print(f"Moved what they affect to {folder}. The next run redoes it.")
        return len(repairable) == len(checked.damage)
    if repairable:
        print("Restore them, or add --repair to have the next run redo what they affect.")
    return not checked.damage


def show_size(*, store: Location | None = None) -> None:
    by_kind, by_sweep = size_tables(Store(store))
    print_text(by_kind)
    if by_sweep.rows:
        print()
        print_text(by_sweep)


def prune(
    *arguments: Argument,
    store: Location | None = None,
    where: Texts = None,
    code: Code = None,
    weights: bool = False,
    features: bool = False,
    unused_features: bool = False,
    older_than: float = 7,
    yes: bool = False,
) -> None:
    """Show the files that no result needs, and with `yes` delete them."""
    if not older_than >= 0:
        raise InputError(f"--older-than is {older_than:g}. Give a number of days, 0 or more.")
    if (arguments or where) and not (arguments and (weights or features)):
        raise InputError(
            "Sweeps and --where choose whose weights or features go. "
            "Give SWEEP and --weights or --features."
        )
    if features and unused_features:
        raise InputError("--features also deletes those in use. Give it or --unused-features.")
    workspace, only = Workspace(store, code), None
    workspace.store.check_exists()
    if arguments:
        plans = workspace.plans(arguments, where)
        steps = [step for plan in plans for step in plan.steps.values()]
        if features:
            steps += ShardPlanner(workspace.planner.schemas, workspace.store).finished(steps)
        only = {step.id for step in steps}
    found = Prune(workspace.store, older_than)
    trainings = found.add_weights(only) if weights else 0
    shards = found.add_features(only) if features else 0
    shards += found.add_features(None, unused=True) if unused_features else 0
    if groups := found.by_reason:
        print_text(files_table(workspace.store.url, "To delete", groups))
    print(f"Unfinished work stays until nothing has been written to it for {older_than:g} days.")
    if trainings:
        print(f"The weights of {trainings:,} trainings stay, for running or queued steps.")
    if shards:
        print(f"{shards:,} shards of features stay, for running or queued steps.")
    if FEATURES in groups:
        print("Only their videos can give these features again.")
    if not groups:
        print("There is nothing to delete.")
    elif yes:
        found.carry_out()
        print("Deleted.")
    else:
        print("Nothing was deleted. Add --yes to delete these files.")


def copy(
    *arguments: Argument,
    to: Location,
    store: Location | None = None,
    where: Texts = None,
    code: Code = None,
    weights: bool = True,
    features: bool = True,
) -> None:
    """Copy sweeps and their results to another store."""
    if not text(to):
        raise InputError("--to is empty. Give the path or URL of a store.")
    workspace = Workspace(store, code)
    workspace.store.check_exists()
    target, plans = Store(to), workspace.plans(arguments, where)
    print(copy_sweeps(workspace.store, target, plans, weights, features))
