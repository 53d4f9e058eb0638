"""One HTML page that needs no other file, no script and no network."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from vcl.errors import InputError
from vcl.report.plots.draw import draw, to_image
from vcl.report.plots.style import NothingToDraw
from vcl.report.render.html import escape, to_html
from vcl.report.results.baselines import default_pairs, pairs_with
from vcl.report.results.compare import compare
from vcl.report.results.published import published_figures
from vcl.report.results.runs import SweepResults
from vcl.report.results.search import winner_alone
from vcl.report.tables.comparison import comparison_text
from vcl.report.tables.gaps import gaps_table
from vcl.report.tables.mistakes import mistake_tables
from vcl.report.tables.status import compute_table, status_tables
from vcl.report.tables.table import Table, tabulate
from vcl.report.tables.text import table_text

_PLOTS = {
    "heatmap": "Heat map",
    "tasks": "Accuracy after each task",
    "matrix": "Accuracy matrix",
    "curves": "Training curves",
    "tsne": "Test features",
    "confusion": "Confusion between classes",
}


def build_page(
    sweeps: Sequence[SweepResults], baseline: Sequence[str] = (), gaps: bool = False
) -> str:
    tables = [tabulate(it, published=bool(published_figures(it.plan))) for it in sweeps]
    if not gaps:
        tables = [replace(table, gaps={}) for table in tables]
    names = [escape(sweep.plan.name) for sweep in sweeps]
    links = "".join(f'<a href="#sweep-{at}">{name}</a> ' for at, name in enumerate(names))
    sections = "\n".join(
        line
        for at, (name, table) in enumerate(zip(names, tables, strict=True))
        for line in [f'<h2 id="sweep-{at}">{name}</h2>', *_section(table, baseline)]
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>vcl report: {", ".join(names)}</title>
<style>{files("vcl.report.render").joinpath("page.css").read_text()}</style>
</head>
<body>
<h1>vcl report</h1>
<p class="notes">Results as of {datetime.now(UTC):%Y-%m-%d %H:%M} UTC.</p>
<nav>{links}<a href="#compute">Compute</a></nav>
{to_html(gaps_table(tables)) if gaps else ""}
{sections}
<h2 id="compute">Compute</h2>
{to_html(compute_table(sweeps))}
</body>
</html>
"""


def _section(table: Table, baseline: Sequence[str]) -> Iterator[str]:
    sweep, plan, label = table.sweep, table.sweep.plan, table.sweep.labels.metric
    yield from (f"<p>{escape(text)}</p>" for text in [plan.description, *plan.notes] if text)
    yield from (f'<p class="warning">{escape(warning)}</p>' for warning in table.warnings)
    yield to_html(table_text(table))
    yield from _comparisons(table, baseline)

    figures = [_figure(sweep, "line", label(it), metric=it.name) for it in table.metrics]
    figures += [_figure(sweep, kind, caption) for kind, caption in _PLOTS.items()]
    figures.append(_figure(sweep, "classes", "Gain by class", baseline=baseline))
    if any(figures):
        yield "<h3>Plots</h3>"
        yield from figures
    if mistakes := mistake_tables(winner_alone(sweep)):
        yield "<h3>Mistakes</h3>"
        yield from map(to_html, mistakes)
    yield "<h3>Progress and failures</h3>"
    yield from map(to_html, status_tables(sweep))


def _comparisons(table: Table, baseline: Sequence[str]) -> Iterator[str]:
    sweep = table.sweep
    named = pairs_with(sweep, baseline) if baseline else table.pairs
    comparison = compare(sweep, named or default_pairs(sweep), table.metrics)
    if comparison.differences:
        yield "<h3>Comparisons</h3>"
        if not named:
            yield "<p>A cell's baseline differs from it on one axis, and has its first value.</p>"
        yield to_html(comparison_text(comparison))


def _figure(sweep: SweepResults, kind: str, caption: str, **options: Any) -> str:
    try:
        figure = draw(sweep, kind, **options)
    except NothingToDraw:
        return ""
    except InputError as error:
        return f'<p class="notes">{escape(f"{caption} is left out. {error}")}</p>'
    image = base64.b64encode(to_image(figure, "svg")).decode()
    return (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<img alt="{escape(caption)}" src="data:image/svg+xml;base64,{image}">'
        f'<p class="notes">{escape(str(figure.get_label()))}</p></figure>'
    )
