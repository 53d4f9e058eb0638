"""Sweep files and lists just under each limit, and just over it, each in a process of its own."""

import json
import subprocess
import sys

import pytest

from vcl.data.importers.annotations import MAX_BYTES, MAX_LINE, MAX_ROWS
from vcl.data.importers.labels import MAX_CLASSES, MAX_NAME
from vcl.data.importers.tables import MAX_CELLS
from vcl.planning.yaml_reader import MAX_BYTES as SWEEP_BYTES
from vcl.planning.yaml_reader import MAX_VALUES

pytestmark = pytest.mark.benchmark

SECONDS, MEGABYTES = 3, 500
# Processor time, without the imports, so that other work on the machine counts for little.
READ = """
import json, pathlib, sys, time
from vcl.data.importers.plan import plan_import
from vcl.errors import InputError
from vcl.planning.sweep_file import read_sweep
from vcl.store.store import Store
file, start, refusal = pathlib.Path(sys.argv[1]), time.process_time(), ""
try:
    if file.suffix == ".yaml":
        read_sweep(str(file), file.name)
    else:
        root, store = str(file.with_name("v")), Store(file.with_name("store"))
        format = "ssv2" if file.suffix == ".json" else "csv"
        plan_import(store, "mine", root, format=format, annotations=[str(file)], allow_missing=True)
except InputError as error:
    refusal = str(error)
peak = pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(json.dumps([time.process_time() - start, int(peak) * 1024 / 1e6, refusal]))
"""
BASE = "base: {method.name: prototype}\n"


def rows(count, form="{0}.mp4,class {1}\n", header="path,label\n", classes=400):
    return header + "".join(form.format(n, n % classes) for n in range(count))


def long_rows(spare):
    text = rows(MAX_BYTES // 1030, "{0}.mp4,class {1}," + "x" * 1000 + "\n", "path,label,note\n")
    return (text + (" " * 999 + "\n") * 9999)[: MAX_BYTES - spare]


def wide_rows(spare):
    header = "path,label" + "".join(f",c{n}" for n in range(98)) + "\n"
    return rows(MAX_CELLS // 100 - spare, "{0}.mp4,a" + ",x" * 98 + "\n", header)


def records(spare):
    form = '{{"id": "{0}", "label": "' + "x" * 90 + '", "template": "Class {1}"}},\n'
    return (rows(MAX_BYTES // 150, form, "[")[:-2] + "]").ljust(MAX_BYTES - spare)


def aliases(spare):
    count = 20 if spare > 0 else 20_000
    return f"{BASE}description: &a {'x' * 400_000}\nseeds: [{'*a,' * count}]"


# Each takes how far to stay under the limit, which is negative to pass it.
FILES = {
    "digits.yaml": lambda spare: f"{BASE}description: ".ljust(SWEEP_BYTES - spare, "1") + "x",
    "values.yaml": lambda spare: f"{BASE}seeds: [{'1,' * (MAX_VALUES - spare)}]",
    "keys.yaml": lambda spare: rows(100_000 - 1000 * spare, " k{0}: 1\n", "base:\n"),
    "aliases.yaml": aliases,
    "levels.yaml": lambda spare: f"{BASE}seeds: " + "[" * (30 - spare) + "]" * (30 - spare),
    "bytes.csv": long_rows,
    "line.txt": lambda spare: rows(1000, "{0}" + " a" * (MAX_LINE // 2 - spare) + " 1\n", "0 1\n"),
    "name.csv": lambda spare: rows(1) + f"1.mp4,{'a' * (MAX_NAME - spare)}",
    "classes.csv": lambda spare: rows(MAX_CLASSES - spare, classes=10**6),
    "cells.csv": wide_rows,
    "rows.csv": lambda spare: rows(MAX_ROWS - spare),
    "rows.txt": lambda spare: rows(MAX_ROWS - spare, "{0}.mp4 {1}\n", ""),
    "train.json": records,
}
# Their limits lie above the largest published lists, which take longer.
LONG_LISTS = ("rows.csv", "rows.txt", "train.json")
LONG_SECONDS, LONG_MEGABYTES = 20, 1500


@pytest.mark.parametrize("spare", [10, -10], ids=["under", "over"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_at_a_limit(tmp_path, capsys, name, spare):
    (tmp_path / "v").mkdir()
    (tmp_path / "v/0.mp4").touch()
    (tmp_path / name).write_text(FILES[name](spare))
    printed = subprocess.check_output([sys.executable, "-c", READ, tmp_path / name])
    seconds, megabytes, refusal = json.loads(printed)
    with capsys.disabled():
        print(f"\n{name}, {'refused' if refusal else 'read'}: {seconds:.1f} s, {megabytes:.0f} MB")
    assert bool(refusal) == (spare < 0), refusal
    is_long = name in LONG_LISTS and not refusal
    assert seconds < (LONG_SECONDS if is_long else SECONDS)
    assert megabytes < (LONG_MEGABYTES if is_long else MEGABYTES)
