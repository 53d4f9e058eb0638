"""A comparison as the text that people read."""

from collections.abc import Iterator, Sequence

from vcl.report.results.compare import Comparison, Difference
from vcl.report.results.statistics import LEVEL
from vcl.report.tables.numbers import explain_means, explain_missing_intervals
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
    header += ["Difference", "95% interval", "p", "p (Holm)", "Seeds", "Verdict"]
    title = f"{comparison.sweep.plan.name}: differences" + ("" if several else f" in {metrics[0]}")
    means = explain_means(comparison.sweep.plan, [difference.metric for difference in differences])
    notes = [*means, *_notes(differences), *comparison.sweep.leak_notes()]
    return TextTable(title, header, rows, notes)


def _figures(difference: Difference) -> list[str]:
    def signed(value: float) -> str:
        return difference.metric.format(value, sign="+")

    def probability(p: float | None) -> str:
        return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"

    if (found := difference.estimate) is None:
        return [""] * 5 + [difference.verdict]
    low, high = found.interval
    return [
        signed(found.mean),
        "" if low is None or high is None else f"{signed(low)} to {signed(high)}",
        probability(found.p_value),
        probability(difference.p_adjusted),
        str(len(difference.seeds)),
        _verdict(difference),
    ]


def _verdict(difference: Difference) -> str:
    if difference.estimate and difference.estimate.no_interval:
        return f"{difference.verdict}: {difference.estimate.no_interval}"
    if difference.short_of is None:
        return difference.verdict
    lacking = "seeds and videos" if difference.short_of == "both" else difference.short_of
    needed = f", about {difference.seeds_needed} would do" if difference.seeds_needed else ""
    return f"{difference.verdict}: too few {lacking}{needed}"


def _notes(differences: Sequence[Difference]) -> Iterator[str]:
    verdicts = [difference.verdict for difference in differences]
    estimates = [difference.estimate for difference in differences if difference.estimate]
    if units := sorted({found.over for found in estimates if found.over}):
        yield f"Intervals and tests are paired, and over {' or '.join(units)}."
    if tested := sum(difference.p_adjusted is not None for difference in differences):
        yield (
            f"Within noise: {verdicts.count('within noise')} of {tested} tested, at {LEVEL:.0%} "
            "after Holm's correction. The intervals are not corrected."
        )
    if "no pairs" in verdicts:
        yield "No pairs: the cell and its baseline have no finished seed in common."
    if any(
        difference.needs_seeds and difference.p_adjusted is not None for difference in differences
    ):
        yield "One seed leaves out the variation between trainings, so it cannot show a difference."
    if any(found.margin == 0 for found in estimates):
        yield "An interval of no width means that all seeds gave the same difference."
    yield from explain_missing_intervals(found.no_interval for found in estimates)
