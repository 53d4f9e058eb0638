"""Simulated evaluations, in which a result depends on how easy its videos happen to be."""

import numpy as np
import polars as pl

from vcl.protocols.bootstrap import VideoBootstrap
from vcl.protocols.class_incremental.spec import SPEC as INCREMENTAL
from vcl.protocols.cross_dataset.spec import SPEC as CROSS_DATASET
from vcl.protocols.few_shot.bootstrap import EpisodeBootstrap
from vcl.protocols.spec import FinishedRun
from vcl.report.results.measurements import Measurement
from vcl.store.records import Evaluation


class TestSet:
    """Videos from one source share most of their luck."""

    __test__ = False

    def __init__(self, rng, classes=8, each=16, per_source=2):
        self.rng, self.classes, self.each = rng, classes, each
        self.labels = np.arange(classes).repeat(each)
        self.sources = np.arange(classes * each) // per_source
        self.groups = [f"{name}-{it}" for name in [rng.random()] for it in self.sources]
        self.bootstrap = VideoBootstrap(self.labels, self.groups)

    def luck(self):
        shared = self.rng.normal(size=self.sources[-1] + 1)[self.sources]
        return 0.8 * shared + 0.6 * self.rng.normal(size=len(shared))

    def episodes(self, count, shots=1, ways=5):
        classes = self.rng.random((count, self.classes)).argsort(axis=1)[:, :ways, None]
        first = self.rng.integers(self.each, size=(count, ways, 1))
        others = 1 + self.rng.integers(self.each - 1, size=(count, ways, shots))
        return classes * self.each + np.concatenate([(first + others) % self.each, first], axis=2)

    def few_shot(self, places, as_query, as_support, seed):
        margin = as_query[places[..., -1]] + as_support[places[..., :-1]].mean(axis=2)
        right = 100.0 * (margin + self.rng.normal(size=margin.shape) > 0)
        bootstrap = EpisodeBootstrap(self.bootstrap, len(self.labels), places.shape[2] - 1, seed)
        bootstrap.add(places, right)
        return Measurement(right.mean(), bootstrap.replicates())

    def incremental_table(self, luck):
        """Two tasks."""
        task = (self.labels >= self.classes // 2).astype(int)
        rows = pl.DataFrame({"task": task, "class": self.labels, "group": self.groups})
        rows = rows.with_columns(video=pl.int_range(pl.len()))
        return pl.concat(
            rows.with_columns(after_task=after, correct=luck + noise > 0).filter(task <= after)
            for after, noise in enumerate(0.7 * self.rng.normal(size=(2, len(luck))))
        )

    def incremental(self, luck):
        table = self.incremental_table(luck)
        replicates = INCREMENTAL.replicates(
            table, lambda rows: VideoBootstrap(rows["class"], rows["group"])
        )
        accuracy = 100 * table.filter(after_task=1)["correct"].mean()
        return Measurement(accuracy, replicates["accuracy"])


def two_methods(protocol, rng, seeds, gain=0.0, **shape):
    """Each method's measurement at each seed. Their true accuracy is 50, but for `gain` in luck."""
    if protocol == "cross_dataset":
        sets = [two_methods("few_shot", rng, seeds, gain, **shape) for _ in "ab"]
        pairs = [zip(*(each[method] for each in sets), strict=True) for method in (0, 1)]
        return [[_over_two_data_sets(*pair) for pair in method] for method in pairs]
    videos, methods = TestSet(rng, **shape), []
    common, episodes = videos.luck(), [videos.episodes(1000) for _ in range(seeds)]
    for shift in (0, gain):
        # A method keeps its luck on a video at every seed, so seeds do not average it out.
        luck, as_support = common + 0.7 * videos.luck() + shift, 0.5 * videos.luck()
        methods.append(
            [
                videos.few_shot(episodes[seed], luck, as_support, f"{videos.groups[0]} {seed}")
                if protocol == "few_shot"
                else videos.incremental(luck)
                for seed in range(seeds)
            ]
        )
    return methods


def _over_two_data_sets(*parts):
    evaluations = [Evaluation(id="", dataset=name, stage=0) for name in "ab"]
    run = FinishedRun({"tasks.sequence": ["a"], "tasks.held_out": ["b"]}, evaluations, [], [])
    replicates = CROSS_DATASET.run_replicates(run, [{"accuracy": it.replicates} for it in parts])
    return Measurement(np.mean([it.value for it in parts]), replicates["accuracy"])
