"""What sets a search apart from a grid: its rows are trials on validation data, then a winner."""

from vcl.planning.plan import WINNER
from vcl.planning.selection import restrict
from vcl.report.results.runs import SweepResults, count_statuses


def winner_of(sweep: SweepResults) -> int | None:
    """The winner's cell. None for a grid, and for a search whose trials have not all ended."""
    cells = enumerate(sweep.plan.cells if sweep.plan.search else [])
    return next((index for index, cell in cells if cell.axes["trial"] == WINNER), None)


def is_finished(sweep: SweepResults) -> bool:
    """Whether every run is done, or for a search every run of its winner."""
    if sweep.plan.search and winner_of(sweep) is None:
        return False
    return all(result.status == "done" for result in winner_alone(sweep).runs)


def winner_alone(sweep: SweepResults) -> SweepResults:
    """The sweep without its trials, if it has a winner."""
    if (winner := winner_of(sweep)) is None:
        return sweep
    runs = [result.run for result in sweep.by_cell[winner]]
    return SweepResults(restrict(sweep.plan, runs), sweep.store, sweep.ledger)


def describe_search(sweep: SweepResults) -> str:
    """Such as `8 of 8 trials (5 done, 3 stopped), and the winner done on 2 of 3 seeds`."""
    assert sweep.plan.search
    winner = winner_of(sweep)
    counts = count_statuses(each.status for each in sweep.runs if each.run.cell != winner)
    trials = f"{sum(counts.values())} of {sweep.plan.search.trials} trials"
    if counts:
        trials += f" ({', '.join(f'{count} {status}' for status, count in counts.items())})"
    if winner is None:
        return trials
    statuses = [result.status for result in sweep.by_cell[winner]]
    return f"{trials}, and the winner done on {statuses.count('done')} of {len(statuses)} seeds"


def search_notes(sweep: SweepResults) -> list[str]:
    if not sweep.plan.search:
        return []
    if not sweep.plan.cells:
        return ["This search has no trials yet. `vcl run` starts it."]
    return [
        f"Shown: {describe_search(sweep)}. Trials are scored on validation data, and the best "
        "score is optimistic because it was chosen. Report the winner's test result."
    ]
