"""A comparison as the text that people read."""

from collections.abc import Sequence

from vcl.report.results.compare import Comparison, Difference
from vcl.report.results.statistics import LEVEL
from vcl.report.tables.text import NOT_APPLICABLE, TextCell, TextTable


def comparison_text(comparison: Comparison) -> TextTable:
    axes, differences = comparison.sweep.axes, comparison.differences
    labels = comparison.sweep.labels
    metrics = list(dict.fromkeys(labels.metric(each.metric) for each in differences))
    several = len(metrics) != 1
    rows = []
    for each in differences:
        places = [axes.place(cell, axes.varying) for cell in (each.cell, each.baseline)]
        apart = [axis for axis, a, b in zip(axes.varying, *places, strict=True) if a != b]
        texts = [
            labels.describe_cell(each.cell),
            labels.describe(apart, axes.place(each.baseline, apart)),
            *([labels.metric(each.metric)] if several else []),
            *_figures(each),
        ]
        rows.append([TextCell(text or NOT_APPLICABLE) for text in texts])
    header = ["Cell", "Baseline", *(["Metric"] if several else [])]
    header += ["Difference", "95% interval", "p", "p (Holm)", "Pairs"]
    header += ["With videos", "p (Holm)", "Verdict"]
    title = f"{comparison.sweep.plan.name}: differences" + ("" if several else f" in {metrics[0]}")
    return TextTable(title, header, rows, _notes(differences))


def _figures(difference: Difference) -> list[str]:
    def signed(value: float) -> str:
        return difference.metric.format(value, sign="+")

    def probability(p: float | None) -> str:
        return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"

    def span(low: float | None, high: float | None) -> str:
        return "" if low is None or high is None else f"{signed(low)} to {signed(high)}"

    unit = (difference.paired_by or "").removesuffix("s" if difference.n == 1 else "")
    return [
        signed(difference.estimate.mean) if difference.estimate else "",
        span(*difference.interval),
        probability(difference.p_value),
        probability(difference.p_adjusted),
        f"{difference.n} {unit}" if unit and unit != "bootstrap" else unit,
        span(*difference.wide_interval),
        probability(difference.wide_p_adjusted),
        _verdict(difference),
    ]


def _verdict(difference: Difference) -> str:
    if difference.short_of is None:
        return difference.verdict
    lacking = "seeds and videos" if difference.short_of == "both" else difference.short_of
    needed = f", about {difference.seeds_needed} would do" if difference.seeds_needed else ""
    return f"{difference.verdict}: too few {lacking}{needed}"


def _notes(differences: Sequence[Difference]) -> list[str]:
    verdicts = [each.verdict for each in differences]
    tested = sum(each.p_adjusted is not None for each in differences)
    notes = []
    if tested:
        notes.append(
            f"Within noise: {verdicts.count('within noise')} of {tested} tested, at {LEVEL:.0%} "
            "after Holm's correction. The intervals are not corrected. A verdict needs both "
            "tests: over seeds, and with the test videos resampled too."
        )
    if "no pairs" in verdicts:
        notes.append("No pairs: the cell and its baseline have no finished seed in common.")
    if any(each.paired_by in ("episodes", "videos") for each in differences):
        notes.append(
            "With one seed, or seeds that all agree, the first test pairs episodes or videos."
        )
    if "not tested" in verdicts:
        notes.append(
            "Not tested: nothing shows how much the difference varies. That takes two seeds of a "
            "trained method, and a metric with a value for each video."
        )
    return notes
