"""Tables in HTML."""

import html
from collections.abc import Iterable
from functools import partial

from vcl.report.render.markup import cell_markup, notes_of
from vcl.report.tables.text import TextTable


def to_html(table: TextTable) -> str:
    def line(tag: str, row: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in row) + "</tr>"

    markup = partial(cell_markup, escape=html.escape, bold="<b>%s</b>", small="<small>%s</small>")
    rows = [line("td", map(markup, row)) for row in table.rows]
    above = "".join(f'<th colspan="{n}">{html.escape(name)}</th>' for name, n in table.groups)
    head = above and f'<tr class="groups">{above}</tr>'
    head += line("th", map(html.escape, table.header))
    return "\n".join(
        [
            f'<p class="title">{html.escape(table.title)}</p>',
            '<div class="sheet"><table>',
            f"<thead>{head}</thead>",
            "<tbody>",
            *rows,
            "</tbody></table></div>",
            f'<p class="notes">{html.escape(" ".join(notes_of(table, "Bold")))}</p>',
        ]
    )
