"""Tables in HTML."""

import html
from collections.abc import Iterable

from vcl.report.render.markup import Markup, notes_of, padded_rows
from vcl.report.tables.text import TextTable

_HTML = Markup(html.escape, html.escape, "<b>%s</b>", "<small>%s</small>", '<i class="pad">%s</i>')


def to_html(table: TextTable) -> str:
    def line(tag: str, row: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in row) + "</tr>"

    rows = [line("td", (_HTML.cell(*each) for each in row)) for row in padded_rows(table)]
    head = ""
    for headings in table.groups:
        above = "".join(f'<th colspan="{n}">{html.escape(name)}</th>' for name, n in headings)
        head += f'<tr class="groups">{above}</tr>'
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
