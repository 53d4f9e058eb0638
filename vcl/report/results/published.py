"""The papers' figures, matched to the cells that ran on the papers' data and backbone."""

from typing import Any

from vcl.planning.plan import Cell, Plan, PublishedFigure
from vcl.report.results.axes import value_key

_PAPERS_WEIGHTS = (None, "openai")


def published_figures(plan: Plan) -> dict[tuple[int, str], PublishedFigure]:
    """By cell and metric."""
    return {
        (index, figure.metric): figure
        for index, cell in enumerate(plan.cells)
        for figure in plan.published
        if _applies(figure, cell)
    }


def _applies(figure: PublishedFigure, cell: Cell) -> bool:
    facts = {"backbone.weights": None, "eval.split": "test"} | cell.settings | cell.axes
    wanted = {"backbone.weights": list(_PAPERS_WEIGHTS), "eval.split": "test"} | figure.when
    return all(key in facts and _matches(key, facts[key], value) for key, value in wanted.items())


def _matches(key: str, actual: Any, wanted: Any) -> bool:
    """As in a sweep's rules, a list may give alternatives."""
    if key in ("data.name", "tasks.sequence", "tasks.held_out"):
        actual = _without_version(actual)
    options = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
    return value_key(actual) in map(value_key, options)


def _without_version(dataset: Any) -> Any:
    if isinstance(dataset, list):
        return [_without_version(each) for each in dataset]
    return dataset.partition("@")[0] if isinstance(dataset, str) else dataset
