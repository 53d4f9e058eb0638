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


def wide_error_of(block: TableLayout, summary: Summary) -> float | None:
    """What stands beside it, unless the interval was chosen."""
    same = (summary.wide_margin, summary.wide_over) == (summary.margin, summary.over)
    return summary.wide_margin if block.error == "interval" and not (block.over or same) else None


def mean_and_bounds(block: TableLayout, summary: Summary | None) -> tuple[float | None, ...]:
    """The mean, the two ends of its error bar, and those of its wider one."""
    if summary is None or (mean := summary.mean) is None:
        return (None,) * 5
    errors = error_of(block, summary), wide_error_of(block, summary)
    return mean, *(None if it is None else mean + sign * it for it in errors for sign in (-1, 1))


def describe_wide_errors(block: TableLayout, summaries: Iterable[Summary], mark: str) -> str:
    # With one seed both intervals may be over videos, but only this one keeps a source's together.
    units = sorted(
        {
            "source groups" if it.wide_over == it.over else str(it.wide_over)
            for it in summaries
            if wide_error_of(block, it) is not None
        }
    )
    return f"{mark}: the wider 95% interval, over {' or '.join(units)}." if units else ""


def describe_errors(block: TableLayout, summaries: Iterable[Summary]) -> str:
    """A sentence for a figure's caption."""
    units = sorted({it.over for it in summaries if it.over and error_of(block, it) is not None})
    if not units:
        return "Means, with no error bars."
    kind = "standard deviations" if block.error == "std" else "95% intervals"
    return f"Means with {kind} over {' or '.join(units)}."
