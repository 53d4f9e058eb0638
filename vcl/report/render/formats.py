"""Sheets as terminal text, Markdown, LaTeX and HTML. Users' text stays text in each."""

import html
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from vcl.report.tables.table import Table
from vcl.report.tables.text import TextCell, TextTable, table_sheet

_BEST_NOTE = "{} marks the best mean among cells with the same test, however small its lead."
_GREEK = (
    "αalpha βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi "
    "ρrho σsigma τtau υupsilon φphi χchi ψpsi ωomega "
    "ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega"
)
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%#_${}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them as its own
        **{letter[0]: f"$\\{letter[1:]}$" for letter in _GREEK.split()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "→": r"$\rightarrow$",
        "−": "$-$",
        "–": "--",
    }
)
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def print_table(table: Table) -> None:
    print_sheet(table_sheet(table))
    print_warnings(table.warnings)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {one_line(warning)}", file=sys.stderr)


def print_sheet(sheet: TextTable) -> None:
    # Soft wrapping leaves long lines to the terminal, so no figure is ever cut short.
    Console(highlight=False).print(to_terminal(sheet), soft_wrap=True)


def to_terminal(sheet: TextTable) -> Text:
    header = [Text(one_line(name), "bold") for name in sheet.header]
    rows = [[_terminal_entry(entry) for entry in row] for row in sheet.rows]
    widths = [max(text.cell_len for text in column) for column in zip(header, *rows, strict=True)]
    lines = [Text(one_line(sheet.title), "bold")] if sheet.title else []
    above = []
    for name, first, last in _spans(sheet):
        heading = Text(one_line(name), "bold")
        spare = sum(widths[first : last + 1]) + 2 * (last - first) - heading.cell_len
        widths[last] += max(0, -spare)
        heading.pad_right(max(0, spare))
        above.append(heading)
    if above:
        lines.append(Text("  ").join(above))
        lines[-1].rstrip()
    rule = [Text("─" * width, "dim") for width in widths]
    for row in [header, rule, *rows]:
        for text, width in zip(row[:-1], widths, strict=False):
            text.pad_right(width - text.cell_len)
        lines.append(Text("  ").join(row))
    lines += [Text(one_line(note), "dim") for note in _notes(sheet, "*")]
    return Text("\n").join(lines)


def _terminal_entry(entry: TextCell) -> Text:
    text = one_line(entry.text)
    return Text.assemble(
        (f"{text}*", "bold") if entry.best else text,
        (f" {one_line(entry.detail)}" if entry.detail else "", "dim"),
    )


def to_markdown(sheet: TextTable) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))

    header = [escape(name) for name in sheet.flat_header]
    rows = [[_entry(entry, escape, "**%s**", "%s") for entry in row] for row in sheet.rows]
    widths = [max(3, *map(cell_len, column)) for column in zip(header, *rows, strict=True)]

    def line(row: list[str]) -> str:
        padded = (text + " " * (w - cell_len(text)) for text, w in zip(row, widths, strict=True))
        return f"| {' | '.join(padded)} |"

    grid = "\n".join(map(line, [header, ["-" * width for width in widths], *rows]))
    blocks = [f"**{escape(sheet.title)}**", grid, escape(" ".join(_notes(sheet, "Bold")))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def to_latex(sheet: TextTable) -> str:
    """A `tabular` that needs only booktabs, with its title and notes as comments for a caption."""

    def escape(text: str) -> str:
        return re.sub(r"^-(?=\d)", "$-$", one_line(text).translate(_LATEX))

    def line(row: Iterable[str]) -> str:
        return " & ".join(row) + r" \\"

    above = [rf"\multicolumn{{{span}}}{{c}}{{{escape(name)}}}" for name, span in sheet.groups]
    rules = [rf"\cmidrule(lr){{{a + 1}-{b + 1}}}" for name, a, b in _spans(sheet) if name]
    comments = [
        r"Needs \usepackage{booktabs}.",
        *map(escape, [sheet.title, *_notes(sheet, "Bold")]),
    ]
    lines = [
        *(f"% {comment}" for comment in comments),
        rf"\begin{{tabular}}{{{'l' * len(sheet.header)}}}",
        r"\toprule",
        *([line(above), " ".join(rules)] if above else []),
        line(map(escape, sheet.header)),
        r"\midrule",
        *(
            line(_entry(entry, escape, r"\textbf{%s}", r"{\scriptsize %s}") for entry in row)
            for row in sheet.rows
        ),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    # booktabs would read a parenthesis after a rule as a trim option.
    return "\n".join("{}" + each if each.startswith("(") else each for each in lines) + "\n"


def to_html(sheet: TextTable) -> str:
    def line(tag: str, row: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in row) + "</tr>"

    rows = [
        line("td", (_entry(each, html.escape, "<b>%s</b>", "<small>%s</small>") for each in row))
        for row in sheet.rows
    ]
    above = "".join(f'<th colspan="{n}">{html.escape(name)}</th>' for name, n in sheet.groups)
    head = (above and f'<tr class="groups">{above}</tr>') + line(
        "th", map(html.escape, sheet.header)
    )
    return "\n".join(
        [
            f'<p class="title">{html.escape(sheet.title)}</p>',
            '<div class="sheet"><table>',
            f"<thead>{head}</thead>",
            "<tbody>",
            *rows,
            "</tbody></table></div>",
            f'<p class="notes">{html.escape(" ".join(_notes(sheet, "Bold")))}</p>',
        ]
    )


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _spans(sheet: TextTable) -> Iterator[tuple[str, int, int]]:
    """Each heading above the header, with its first and last column."""
    first = 0
    for name, span in sheet.groups:
        yield name, first, first + span - 1
        first += span


def _entry(entry: TextCell, escape: Callable[[str], str], bold: str, small: str) -> str:
    text = bold % escape(entry.text) if entry.best else escape(entry.text)
    return f"{text} {small % escape(entry.detail)}" if entry.detail else text


def _notes(sheet: TextTable, mark: str) -> list[str]:
    marked = any(entry.best for row in sheet.rows for entry in row)
    return [*sheet.notes, _BEST_NOTE.format(mark)] if marked else sheet.notes
