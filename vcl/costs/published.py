"""A benchmark that is not added, with as many made-up videos as it is published with."""

import itertools
from dataclasses import replace

from vcl.data.benchmarks import BENCHMARKS
from vcl.data.catalog import Dataset, open_dataset
from vcl.data.leaks import Split
from vcl.data.manifests import to_rows
from vcl.data.video import Video
from vcl.errors import InputError
from vcl.planning.encoding import ShardPlanner


def with_published_sizes(dataset: Dataset, split_by: Split) -> Dataset:
    """Each part's videos are spread evenly over its classes."""
    benchmark, by_class = BENCHMARKS[dataset.name], split_by == "class_split"
    sizes = benchmark.split_videos if by_class else benchmark.subset_videos
    if not sizes:
        raise InputError(
            f"The size of {dataset.name} under this protocol is not known. "
            f"Add it first: {dataset.add_advice}"
        )
    rows = [
        (Video("", f"{part}-{number}", 1, 0, "pyav"), name, part, None)
        for part, size in sizes.items()
        for number, name in zip(
            range(size),
            itertools.cycle(benchmark.class_split[part] if by_class else benchmark.classes),
        )
    ]
    return replace(dataset, version=0, load_videos=lambda: to_rows(rows), pools={})


class PublishedShardPlanner(ShardPlanner):
    """It also plans the shards that such a benchmark will need, once it is added."""

    def _read_videos(self, dataset: str) -> list[str]:
        if open_dataset(self._store, dataset).added:
            return super()._read_videos(dataset)
        sizes = BENCHMARKS[dataset].subset_videos or BENCHMARKS[dataset].split_videos
        return [f"{dataset}-{number}" for number in range(sum(sizes.values()))]
