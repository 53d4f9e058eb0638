"""Tables in Markdown."""

import re

from rich.cells import cell_len

from vcl.report.render.markup import Markup, notes_of, numeric_columns, padded_rows
from vcl.report.results.labels import one_line
from vcl.report.tables.text import TextTable

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def to_markdown(table: TextTable) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))

    header = [escape(name) for name in table.flat_header]
    markup, padded = Markup(escape, str, "**%s**", "%s", blank=""), padded_rows(table)
    rows = [[markup.cell(*each) for each in row] for row in padded]
    # Markdown has no blank of a given width, so only figures of one length can align right.
    flush = [
        numeric and not any(any(row[at][1].figures) for row in padded)
        for at, numeric in enumerate(numeric_columns(table))
    ]
    widths = [max(3, *map(cell_len, column)) for column in zip(header, *rows, strict=True)]

    def line(row: list[str]) -> str:
        padded = (text + " " * (w - cell_len(text)) for text, w in zip(row, widths, strict=True))
        return f"| {' | '.join(padded)} |"

    rule = ["-" * (w - 1) + (":" if right else "-") for w, right in zip(widths, flush, strict=True)]
    grid = "\n".join(map(line, [header, rule, *rows]))
    blocks = [f"**{escape(table.title)}**", grid, escape(" ".join(notes_of(table, "Bold")))]
    return "\n\n".join(filter(None, blocks)) + "\n"
