"""Tables in LaTeX."""

import re
from collections.abc import Iterable

from vcl.report.render.markup import cell_markup, notes_of, one_line, spans_of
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


def to_latex(table: TextTable) -> str:
    """A `tabular` that needs only booktabs, with its title and notes as comments for a caption."""

    def escape(text: str) -> str:
        return re.sub(r"^-(?=\d)", "$-$", one_line(text).translate(_LATEX))

    def line(row: Iterable[str]) -> str:
        return " & ".join(row) + r" \\"

    above = [rf"\multicolumn{{{span}}}{{c}}{{{escape(name)}}}" for name, span in table.groups]
    rules = [rf"\cmidrule(lr){{{a + 1}-{b + 1}}}" for name, a, b in spans_of(table) if name]
    comments = [
        r"Needs \usepackage{booktabs}.",
        *map(escape, [table.title, *notes_of(table, "Bold")]),
    ]
    lines = [
        *(f"% {comment}" for comment in comments),
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        r"\toprule",
        *([line(above), " ".join(rules)] if above else []),
        line(map(escape, table.header)),
        r"\midrule",
        *(
            line(cell_markup(entry, escape, r"\textbf{%s}", r"{\scriptsize %s}") for entry in row)
            for row in table.rows
        ),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    # booktabs would read a parenthesis after a rule as a trim option.
    return "\n".join("{}" + each if each.startswith("(") else each for each in lines) + "\n"
