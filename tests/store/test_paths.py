"""Only store/paths.py spells a store's paths."""

import ast
import re
from pathlib import Path

import pytest

import vcl
from vcl.store import paths

PACKAGE = Path(vcl.__file__).parent
LAYOUT = (PACKAGE.parent / "docs/store.md").read_text().partition("## Layout")[2].partition("##")[0]
FOLDERS = set(re.findall(r"^\| `(\w+)/", LAYOUT, re.M))
# `backbones/` alone is the folder of vcl's source.
IN_A_FOLDER = re.compile(rf"(.*\{{\}}/)?({'|'.join(FOLDERS)})/(?<!^backbones/(?!.))\S*")
IN_THE_STORE = re.compile(r"(?i).*(store\.files|store|attempt\w*(\(.*\))?)\.(\w+)")
TAKE_A_PATH = {"names", "paths", "read", "write", "create", "delete", "exists", "path", "flag"}


def text_of(node):
    """That of a string, with {} for each field."""
    if isinstance(node, ast.JoinedStr):
        return "".join(
            getattr(part, "value", None) if type(part) is ast.Constant else "{}"
            for part in node.values
        )
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def spelt_paths(source):
    found = set()
    for node in ast.walk(ast.parse(source)):
        if IN_A_FOLDER.fullmatch(text_of(node)):
            found.add(node.lineno)
        if isinstance(node, ast.Call) and node.args and re.search(r"\w", text_of(node.args[0])):
            called = IN_THE_STORE.fullmatch(ast.unparse(node.func))
            if called and called[3] in {*TAKE_A_PATH, "write_output"}:
                found.add(node.lineno)
    return sorted(found)


def test_no_other_module_spells_one():
    files = set(PACKAGE.rglob("*.py")) - {Path(paths.__file__)}
    sources = {file: file.read_text() for file in files}
    assert not [
        f"{file}:{line}"
        for file, source in sources.items()
        if "store" in source
        for line in spelt_paths(source)
    ]


@pytest.mark.parametrize(
    "line",
    [
        'path = f"done/{step_id}.0.json"',
        'url = f"{store.url}/scratch/{name}"',
        'RECORDS = "backbones/names"',
        'self._store.files.names("sweeps")',
        'attempt.write_output(f"{kind}.npy", content)',
    ],
)
def test_the_ways_to_spell_one_are_seen(line):
    assert spelt_paths(line) == [1]
