import ast
from pathlib import Path

import pytest

import vcl
from vcl.config.code import code_digest

SOURCE = 'def f(x, k=0):\n    return -x if k else f"{x!r:>4}"\n'


def test_the_digest_is_pinned_since_stored_results_hold_it():
    assert code_digest(SOURCE) == "ea7858663349"


def test_layout_and_comments_do_not_count():
    for path in sorted(Path(vcl.__file__).parent.glob("methods/costep/*.py")):
        source = path.read_text()
        assert code_digest(ast.unparse(ast.parse(source))) == code_digest(source)
    assert code_digest('class A:\n    """Nothing yet."""') == code_digest("class A: pass")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-x", "x"),
        ("0", "0.0"),
        ("0", "False"),
        ("0", "None"),
        ("!r", ""),
        (">4", ">5"),
        ("k", "j"),
    ],
)
def test_all_else_counts(old, new):
    assert code_digest(SOURCE.replace(old, new)) != code_digest(SOURCE)
