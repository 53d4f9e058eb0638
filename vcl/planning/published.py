"""Reads a sweep's `published` block: the papers' own figures."""

from pydantic import ValidationError

from vcl.planning.plan import PublishedFigure
from vcl.planning.yaml_reader import Mapping, Origin, parse_scalar

_SHAPE = "a published figure has source, metric and when, and either value, or by and values"


def read_published(items: list[tuple[Mapping, Origin]]) -> list[PublishedFigure]:
    return [figure for item, origin in items for figure in _figures(item, origin)]


def _figures(item: Mapping, origin: Origin) -> list[PublishedFigure]:
    common = {"source", "metric", "when"}
    if set(item) not in (common | {"value"}, common | {"by", "values"}):
        raise origin.error(f"{_SHAPE}.")
    try:
        values = (
            [({item["by"]: parse_scalar(key)}, value) for key, value in item["values"].items()]
            if "by" in item
            else [({}, item["value"])]
        )
        figures = [
            PublishedFigure(
                when=item["when"] | place, metric=item["metric"], value=value, source=item["source"]
            )
            for place, value in values
        ]
    except (AttributeError, TypeError, ValidationError) as error:
        raise origin.error(f"{_SHAPE}, with numbers for values.") from error
    for figure in figures:
        keys = figure.when.keys()
        if "backbone.name" not in keys or keys.isdisjoint({"data.name", "tasks.sequence"}):
            raise origin.error(
                "a published figure must name its backbone.name, and its data.name or "
                "tasks.sequence, so that it never stands beside another experiment."
            )
    return figures
