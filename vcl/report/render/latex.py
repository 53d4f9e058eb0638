"""Tables in LaTeX."""

import re
from collections.abc import Iterable, Iterator

from vcl.report.render.markup import (
    Markup,
    notes_of,
    numeric_columns,
    padded_rows,
    spans_of,
)
from vcl.report.results.labels import Phrase, one_line
from vcl.report.tables.text import TextTable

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


def _escape(text: str) -> str:
    if isinstance(text, Phrase):
        forms = (f"{{{it.latex}}}" if it.latex else _escape(it.plain) for it in text.labels)
        return "".join(forms)
    return re.sub(r"(?:^|(?<= ))-(?=\d)", "$-$", one_line(text).translate(_LATEX))


def _number(text: str) -> str:
    if isinstance(text, Phrase):
        return _escape(text)
    return re.sub(r"[-+]", r"$\g<0>$", text).translate(_FIGURES)


_FIGURES = str.maketrans({"±": r"$\pm$", " ": r"\,"})
_MARKUP = Markup(_escape, _number, r"\textbf{%s}", r"{\scriptsize{}%s}", r"\hphantom{%s}")


def _line(row: Iterable[str]) -> str:
    return " & ".join(row) + r" \\"


def _head(table: TextTable) -> Iterator[str]:
    for headings in table.groups:
        yield _line(rf"\multicolumn{{{n}}}{{c}}{{{_escape(name)}}}" for name, n in headings)
        spans = spans_of(headings)
        yield " ".join(rf"\cmidrule(lr){{{a + 1}-{b + 1}}}" for name, a, b in spans if name)
    yield _line(map(_escape, table.header))


def _body(table: TextTable) -> Iterator[str]:
    """Rows with the same value on the first of several axes are a block, which names it once."""
    firsts = [row[0].text for row in table.rows]
    in_blocks = table.row_axes > 1 and len(set(firsts)) < len(firsts)
    for at, row in enumerate(padded_rows(table)):
        cells = [_MARKUP.cell(*each) for each in row]
        if in_blocks and at and firsts[at] == firsts[at - 1]:
            cells[0] = ""
        elif in_blocks and at:
            yield r"\midrule"
        yield _line(cells)


def to_latex(table: TextTable) -> str:
    """A `tabular` that needs only booktabs, with its title and notes as comments for a caption."""
    comments = [
        r"Needs \usepackage{booktabs}.",
        *map(_escape, [table.title, *notes_of(table, "Bold")]),
    ]
    columns = "".join("c" if numeric else "l" for numeric in numeric_columns(table))
    lines = [
        *(f"% {comment}" for comment in comments),
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        *_head(table),
        r"\midrule",
        *_body(table),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    # booktabs would read a parenthesis after a rule as a trim option.
    return "\n".join("{}" + each if each.startswith("(") else each for each in lines) + "\n"
