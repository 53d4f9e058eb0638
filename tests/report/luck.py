"""Simulated models on simulated videos, which leave the tables that real evaluations do."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl

from vcl.data.catalog import Dataset
from vcl.data.manifests import COLUMNS, Manifest
from vcl.data.pools import few_shot_pool
from vcl.protocols.bootstrap import SourceGroups
from vcl.protocols.few_shot.episodes import scored_episodes
from vcl.protocols.few_shot.scores import ScoreKeeper
from vcl.protocols.registry import PROTOCOLS
from vcl.protocols.spec import EvaluationTables, FinishedRun
from vcl.store.records import Evaluation, Step

TASKS = 3


def group_sizes(clips):
    """For each class, the sizes of its source groups, from each clip's class and group."""
    sizes = defaultdict(list)
    for (name, _), count in sorted(Counter(clips).items()):
        sizes[name].append(count)
    return sizes


class Videos:
    """A new sample of test videos. `sizes` has the sizes of each class's source groups."""

    def __init__(self, rng, sizes):
        self.rng, name = rng, rng.bytes(8).hex()
        in_groups = [size for in_class in sizes for size in in_class]
        self.labels = np.arange(len(sizes)).repeat([sum(in_class) for in_class in sizes])
        self.sources = np.arange(len(in_groups)).repeat(in_groups)
        classes = [f"class {label:02}" for label in range(len(sizes))]
        self.rows = pl.DataFrame(
            {
                "video": [f"{name} {number:05}" for number in range(len(self.labels))],
                "class": [classes[label] for label in self.labels],
                "group": [f"{name} source {source}" for source in self.sources],
            }
        )
        listed = self.rows.select("class", "group", path="video", content_hash="video")
        listed = listed.with_columns(frames=pl.lit(8, pl.Int64))
        listed = pl.concat([COLUMNS.to_frame(), listed], how="diagonal")
        texts, split = dict(zip(classes, classes, strict=True)), {"test": classes}
        manifest = Manifest(root="", format="csv", texts=texts, class_split=split)
        self.dataset = Dataset(name, 1, manifest, lambda: listed)
        self.groups = SourceGroups(self.dataset)

    def luck(self, *shape):
        """Standard normal, and mostly shared within a source."""
        by_source = self.rng.normal(size=(self.sources[-1] + 1, *shape))[self.sources]
        return 0.8 * by_source + 0.6 * self.rng.normal(size=by_source.shape)

    def few_shot(self, luck, skill, seed, episodes=2000, shots=1, same_source=0, has_scores=True):
        """`same_source` helps a query as far as its supports are from its own source."""
        ways = min(5, self.labels[-1] + 1)
        shape = {"ways": ways, "shots": shots, "queries": 1}
        pool = few_shot_pool(self.dataset, "test")
        places = np.concatenate([*scored_episodes(pool, **shape, seed=seed, count=episodes)])
        supports, queries = places[:, :, :-1], places[:, :, -1]
        margins = 1.5 + skill + luck[queries, 0] + 0.5 * luck[supports, 1].mean(axis=2)
        margins += same_source * (self.sources[queries, None] == self.sources[supports]).mean(
            axis=2
        )
        scores = 0.7 * self.rng.normal(size=(episodes, ways, ways))
        scores += np.eye(ways) * margins[..., None]
        kept = ScoreKeeper()
        kept.add(places, scores)
        correct = (scores.argmax(axis=2) == np.arange(ways)).sum(axis=1)
        by_episode = pl.DataFrame({"correct": correct, "total": ways})
        tables = {"episodes": by_episode, "videos": self.rows, "scores": kept.table()}
        settings = {f"eval.{name}": value for name, value in shape.items()}
        return self._evaluation(tables, seed, settings | {"eval.split": "test"}, has_scores)

    def incremental(self, luck, skill, seed):
        """Each seed has its own class order, and each task makes the earlier ones harder."""
        task = (np.random.default_rng(seed).permutation(self.labels[-1] + 1) % TASKS)[self.labels]
        after, video = np.nonzero(task <= np.arange(TASKS)[:, None])
        margin = 0.8 + skill - 0.2 * after + luck[video, 0] + 0.4 * luck[video, 1 + after]
        correct = margin + 0.3 * self.rng.normal(size=len(video)) > 0
        table = self.rows[video].with_columns(after_task=after, task=task[video], correct=correct)
        return self._evaluation({"videos": table}, seed, {})

    def _evaluation(self, tables, seed, settings, has_scores=True):
        unused = dict.fromkeys(["id", "dataset", "weights", "data_hash"], "")
        step = Step(kind="evaluate", seed=seed, settings=settings, **unused)
        return EvaluationTables(step, self.groups, tables.__getitem__, has_scores)


def two_methods(protocol, rng, sizes, seeds, skills=(0, 0), **episodes):
    """For each method and seed, the measurements by metric. `sizes` has those of each data set."""
    sets = [Videos(rng, sizes[at]) for at in range(2 if protocol == "cross_dataset" else 1)]
    common, first_seed = [videos.luck(1 + TASKS) for videos in sets], int(rng.integers(10**9))

    def few_shot(at, luck, skill, seed):
        evaluation = sets[at].few_shot(luck, skill, seed, **episodes)
        return PROTOCOLS["few_shot"].resample(evaluation)

    def model(luck):
        # A method keeps its luck on a video at every seed, so seeds do not average it out.
        return [0.9 * luck[at] + 0.44 * videos.luck(1 + TASKS) for at, videos in enumerate(sets)]

    def run(stages, skill, seed):
        # One seed's interval leaves out a training's luck, so it is for untrained methods.
        skill += 0.02 * rng.normal() * (seeds > 1)
        if protocol == "few_shot":
            return few_shot(0, stages[0][0], skill, seed)
        if protocol == "class_incremental":
            return PROTOCOLS[protocol].resample(sets[0].incremental(stages[0][0], skill, seed))
        measured = {("1", None): few_shot(1, common[1], -0.1, seed)} | {
            (str(at), stage): few_shot(at, luck[at], skill - 0.1 * (at != stage), seed)
            for stage, luck in enumerate(stages)
            for at in (0, 1)
        }
        evaluations = [Evaluation(id="", dataset=name, stage=stage) for name, stage in measured]
        chain = FinishedRun(
            {"tasks.sequence": ["0", "1"], "tasks.held_out": []}, evaluations, [], []
        )
        return PROTOCOLS[protocol].measure_run(chain, [*measured.values()])

    methods = []
    for skill in skills:
        stages = [first := model(common), model(first)]
        methods.append([run(stages, skill, first_seed + seed) for seed in range(seeds)])
    return methods
