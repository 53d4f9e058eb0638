"""Tables in HTML."""

import html
from collections.abc import Iterable

from vcl.report.render.markup import Markup, notes_of, padded_rows
from vcl.report.results.labels import one_line
from vcl.report.tables.text import TextTable


def escape(text: str) -> str:
    return html.escape(one_line(text))


_HTML = Markup(escape, escape, "<b>%s</b>", "<small>%s</small>", '<i class="pad">%s</i>')


def to_html(table: TextTable) -> str:
    def line(tag: str, row: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in row) + "</tr>"

    rows = [line("td", (_HTML.cell(*each) for each in row)) for row in padded_rows(table)]
    head = ""
    for headings in table.groups:
        above = "".join(f'<th colspan="{n}">{escape(name)}</th>' for name, n in headings)
        head += f'<tr class="groups">{above}</tr>'
    head += line("th", map(escape, table.header))
    return "\n".join(
        [
            f'<p class="title">{escape(table.title)}</p>',
            '<div class="sheet"><table>',
            f"<thead>{head}</thead>",
            "<tbody>",
            *rows,
            "</tbody></table></div>",
            f'<p class="notes">{escape(" ".join(notes_of(table, "Bold")))}</p>',
        ]
    )
