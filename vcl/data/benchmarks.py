"""The published benchmarks, whose names are reserved. The tables in splits/ give the credits."""

import csv
import string
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    name: str
    format: str = "few-shot-lists"
    """The format that its official annotation files are in."""
    classes: list[str]
    class_split: dict[str, list[str]] = field(default_factory=dict)
    """Few-shot classes. Those of SSv2 are in the order that CLIP-FSAR numbers them."""
    split_videos: dict[str, int] = field(default_factory=dict)
    """How many videos the classes of each few-shot split have."""
    subset_videos: dict[str, int] = field(default_factory=dict)
    """How many videos each class-incremental subset has."""
    tasks: list[list[str]] = field(default_factory=list)
    """Its own class-incremental tasks."""
    tests_on_validation: bool = False
    """Published results are on the official validation videos, so those are its test subset."""
    may_flip: bool = True

    @property
    def add_command(self) -> str:
        return f"vcl data add {self.name} ROOT --format {self.format} --annotations LISTS"


def _read_table(name: str) -> list[dict[str, str]]:
    lines = files("vcl.data").joinpath(f"splits/{name}.csv").read_text("utf-8").splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def _few_shot(
    name: str, table: list[dict[str, str]], videos: tuple[int, int, int], **others: Any
) -> Benchmark:
    rows = [row for row in table if row[name]]
    rows.sort(key=lambda row: int(row[name].lstrip(string.ascii_letters) or 0))
    return Benchmark(
        name=name,
        classes=sorted(row["class"] for row in rows),
        class_split={
            split: [row["class"] for row in rows if row[name].startswith(split)] for split in SPLITS
        },
        split_videos=dict(zip(SPLITS, videos, strict=True)),
        **others,
    )


def _benchmarks() -> list[Benchmark]:
    hmdb51, ucf101, kinetics, ssv2 = map(_read_table, ("hmdb51", "ucf101", "kinetics", "ssv2"))
    vclimb = [row["class"] for row in sorted(ucf101, key=lambda row: int(row["ucf101-vclimb"]))]
    return [
        _few_shot(
            "hmdb51",
            hmdb51,
            (4280, 1194, 1292),
            format="hmdb51",
            subset_videos={"train": 3570, "test": 1530, "unused": 1666},
        ),
        _few_shot(
            "ucf101",
            ucf101,
            (9154, 1421, 2745),
            format="ucf101",
            subset_videos={"train": 9537, "test": 3783},
        ),
        Benchmark(
            name="ucf101-vclimb",
            format="vclimb",
            classes=sorted(vclimb),
            subset_videos={"train": 9280, "val": 1314, "test": 2726},
            tasks=[vclimb[:11], *(vclimb[start : start + 10] for start in range(11, 101, 10))],
        ),
        _few_shot("kinetics100", kinetics, (6400, 1200, 2400)),
        Benchmark(
            name="ssv2",
            format="ssv2",
            classes=sorted(row["class"] for row in ssv2),
            subset_videos={"train": 168_913, "test": 24_777},
            tests_on_validation=True,
            may_flip=False,
        ),
        _few_shot("ssv2-small", ssv2, (6400, 1200, 2400), may_flip=False),
        _few_shot("ssv2-full", ssv2, (67_013, 1926, 2857), may_flip=False),
    ]


BENCHMARKS = {benchmark.name: benchmark for benchmark in _benchmarks()}
