"""What a test shares with its training: files, source videos and classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import polars as pl

from vcl.data.benchmarks import SPLITS
from vcl.data.catalog import Dataset
from vcl.data.class_names import spelling_key

Kind = Literal["identical files", "source groups"]
Split = Literal["subsets", "class_split"]

_TIES: dict[Kind, str] = {"identical files": "content_hash", "source groups": "group"}
_EXAMPLES = 5


@dataclass(frozen=True)
class Leak:
    """Videos on one side of a split that are tied to videos on an earlier side."""

    kind: Kind
    split: Split
    side: str
    other_side: str
    videos: int
    percent: float
    """Of all the videos of `side`."""
    examples: list[str]

    def __str__(self) -> str:
        tie = "are identical to" if self.kind == "identical files" else "share a source with"
        videos = " videos" if self.split == "subsets" else "-class videos"
        return (
            f"{self.percent:.1f}% of the {self.side}{videos} ({self.videos:,}) {tie} "
            f"{self.other_side}{videos}, such as {self.examples[0]}"
        )


def find_leaks(videos: pl.DataFrame, class_split: dict[str, list[str]]) -> list[Leak]:
    """Leaks between subsets and between few-shot splits, in rows like a manifest's."""
    split_of = {name: split for split, names in class_split.items() for name in names}
    by_class = videos.with_columns(
        subset=pl.col("class").replace_strict(split_of, default=None, return_dtype=pl.String)
    )
    leaks = list(_between_sides(videos, "subsets"))
    # Few-shot lists make the two splits one.
    if not by_class["subset"].equals(videos["subset"]):
        leaks += _between_sides(by_class, "class_split")
    return leaks


def shared_classes(trained: Dataset, tested: Dataset) -> list[str]:
    """The test classes of `tested` that are training classes of `trained`.

    Names are compared without case, punctuation or a final s. Synonyms are not found.
    """

    def key(name: str) -> str:
        return spelling_key(name).removesuffix("s")

    seen = {key(name) for name in trained.class_split.get("train", [])}
    return [name for name in tested.class_split.get("test", []) if key(name) in seen]


def _between_sides(videos: pl.DataFrame, split: Split) -> Iterator[Leak]:
    for earlier, later in combinations(SPLITS, 2):
        seen, tested = videos.filter(subset=earlier), videos.filter(subset=later)
        for kind, column in _TIES.items():
            if paths := tested.join(seen, on=column, how="semi")["path"].sort().to_list():
                percent = 100 * len(paths) / len(tested)
                yield Leak(kind, split, later, earlier, len(paths), percent, paths[:_EXAMPLES])
