"""A data set the size of SSv2: 220,000 videos. Each step runs in a process of its own."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.data.datasets import stored
from vcl.data.benchmarks import BENCHMARKS

pytestmark = pytest.mark.benchmark

VIDEOS = 220_000
CLASSES = BENCHMARKS["ssv2"].classes
SECONDS, GIGABYTES = 10, 1

# VmHWM starts afresh in a new program, while ru_maxrss starts at the parent's peak.
REPORT_PEAK = """
import atexit, pathlib, sys
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr))
"""
PARSE = """
from vcl.data.importers import ssv2
from vcl.data.importers.listing import Source
from vcl.data.importers.matching import match_files
listing = ssv2.parse(Source(annotations=[sys.argv[1]]))
paths = [f"{n}.webm" for n in range(len(listing.entries))]
print(len(match_files(listing, Source(root="/videos", paths=paths)).found))
"""
COMMAND = "from vcl.cli.main import main; main()"


def measure(capsys, what, code, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-c", REPORT_PEAK + code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    gigabytes = int(done.stderr.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    with capsys.disabled():
        print(f"\n{what}: {seconds:.1f} s, {gigabytes:.2f} GB at peak")
    assert seconds < SECONDS
    assert gigabytes < GIGABYTES
    return done.stdout


def test_parsing_annotations(tmp_path, capsys):
    records = [
        {
            "id": str(n),
            "label": f"showing clay box number {n} on top of wallet",
            "template": CLASSES[n % len(CLASSES)].replace("something", "[something]"),
            "placeholders": ["clay box", "wallet"],
        }
        for n in range(VIDEOS)
    ]
    (tmp_path / "train.json").write_text(json.dumps(records))
    printed = measure(capsys, "Parsing and matching 220,000 annotations", PARSE, tmp_path)
    assert int(printed) == VIDEOS


@pytest.mark.parametrize(
    "protocol",
    [
        {"protocol": "few_shot", "method.name": "p2a", "method.alpha": 0},
        {
            "protocol": "class_incremental",
            "method.name": "finetune",
            "tasks": {"base_classes": 84, "count": 9, "order": "tcd"},
            "data.validation_fraction": 0.1,
        },
    ],
    ids=lambda settings: settings["protocol"],
)
def test_planning(store, tmp_path, capsys, protocol):
    videos = [
        (f"{n}.webm", CLASSES[n % len(CLASSES)], "train" if n < 195_000 else "test", None)
        for n in range(VIDEOS)
    ]
    split = {"train": CLASSES[:130], "val": CLASSES[130:150], "test": CLASSES[150:]}
    stored(store, "large", videos, class_split=split)
    sweep = {
        "base": {"data.name": "large", **protocol},
        "grid": {"data.frames": [4, 8, 16], "train.epochs": [1, 2, 5, 10]},
        "seeds": [0, 1, 2],
    }
    file = Path(tmp_path, "sweep.yaml")
    file.write_text(json.dumps(sweep))
    what = f"vcl plan, {protocol['protocol']}, 12 cells of 3 seeds on 220,000 videos"
    printed = measure(capsys, what, COMMAND, "plan", file, "--json", "--store", store.url)
    assert json.loads(printed)["train"] == {"total": 36, "todo": 36}
