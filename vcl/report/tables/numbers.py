"""The `digits` and `error` of a sweep's `table` block, for tables and figures alike."""

from collections.abc import Iterable

from vcl.planning.plan import TableLayout
from vcl.protocols.metric import Metric
from vcl.report.results.summary import Summary


def format_number(block: TableLayout, metric: Metric, value: float, sign: str = "") -> str:
    digits = block.digits.get(metric.name, block.digits.get(""))
    return metric.format(value, sign) if digits is None else f"{value:{sign}z.{digits}f}"


def error_of(block: TableLayout, summary: Summary) -> float | None:
    """What follows the ±."""
    return {"interval": summary.margin, "std": summary.deviation, "none": None}[block.error]


def mean_and_bounds(block: TableLayout, summary: Summary | None) -> tuple[float | None, ...]:
    """The mean, and the two ends of its error bar."""
    if summary is None or summary.mean is None:
        return None, None, None
    if (error := error_of(block, summary)) is None:
        return summary.mean, None, None
    return summary.mean, summary.mean - error, summary.mean + error


def describe_errors(block: TableLayout, summaries: Iterable[Summary]) -> str:
    """A sentence for a figure's caption."""
    units = sorted({it.over for it in summaries if it.over and error_of(block, it) is not None})
    if not units:
        return "Means, with no error bars."
    kind = "standard deviations" if block.error == "std" else "95% intervals"
    return f"Means with {kind} over {' or '.join(units)}."
