"""Tables in Markdown."""

import re

from rich.cells import cell_len

from vcl.report.render.markup import cell_markup, notes_of, one_line
from vcl.report.tables.text import TextTable

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def to_markdown(table: TextTable) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))

    header = [escape(name) for name in table.flat_header]
    rows = [[cell_markup(entry, escape, "**%s**", "%s") for entry in row] for row in table.rows]
    widths = [max(3, *map(cell_len, column)) for column in zip(header, *rows, strict=True)]

    def line(row: list[str]) -> str:
        padded = (text + " " * (w - cell_len(text)) for text, w in zip(row, widths, strict=True))
        return f"| {' | '.join(padded)} |"

    grid = "\n".join(map(line, [header, ["-" * width for width in widths], *rows]))
    blocks = [f"**{escape(table.title)}**", grid, escape(" ".join(notes_of(table, "Bold")))]
    return "\n\n".join(filter(None, blocks)) + "\n"
