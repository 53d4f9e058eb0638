"""The baseline: the Tune script that a competent user would write, around the same models.

One trial for each cell trains and then evaluates, in reused actors. A DataLoader decodes with
decord, straight to the model's size. The optimizers are plain torch, and nothing is checkpointed.
Since the models are vcl's, it has every saving that lies within them.
"""

import tempfile
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from vcl.backbones.loading import load_backbone
from vcl.data.catalog import open_dataset
from vcl.data.clips import segment_centres
from vcl.data.pools import few_shot_pool, incremental_pool
from vcl.environment import environment
from vcl.methods.interface import Batch, Context, Episodes, Task
from vcl.methods.registry import Registry
from vcl.planning.schema import Schemas
from vcl.protocols.class_incremental.tasks import split_tasks
from vcl.protocols.few_shot.episodes import sample_episodes
from vcl.store.store import Store
from vcl.tune.connection import connect


@dataclass
class Decoded:
    by_view: dict
    keys: list
    backbone = None

    def __len__(self):
        return len(self.keys)

    def pixels(self, view):
        return self.by_view[view]

    @torch.no_grad()
    def frozen(self, name, view, compute):
        return compute(self.by_view[view])

    @torch.no_grad()
    def features(self, kind, view):
        return getattr(self.backbone.encode(self.by_view[view]), kind)

    @torch.no_grad()
    def tokens(self, block, view):
        tower, pixels = self.backbone.image, self.by_view[view]
        return tower.lower(tower.embed(pixels.flatten(0, 1)), block).unflatten(0, pixels.shape[:2])


class Videos(Dataset):
    def __init__(self, root, videos, views):
        self.root, self.videos, self.views = root, videos, views

    def __getitem__(self, index):
        import decord

        video, clips = self.videos[index], []
        for view in self.views:
            size = {"width": view.size, "height": view.size}
            reader = decord.VideoReader(f"{self.root}/{video.path}", num_threads=1, **size)
            clips.append(reader.get_batch(segment_centres(len(reader), view.frames)).asnumpy())
        return clips, video.content_hash

    def load(self, batches):
        for clips, keys in DataLoader(self, batch_sampler=[list(batch) for batch in batches]):
            yield Decoded(dict(zip(self.views, clips, strict=True)), keys)


class PlainOptimizers:
    def __init__(self, method, stage, updates):
        method.requires_grad_(False).train()
        self._schedulers = [
            torch.optim.lr_scheduler.LambdaLR(
                each.optimizer([parameter.requires_grad_() for parameter in each.parameters]),
                lambda update, each=each: each.schedule(update, updates),
            )
            for each in stage.optimizations
        ]

    def step(self):
        for scheduler in self._schedulers:
            scheduler.optimizer.step()
            scheduler.optimizer.zero_grad()
            scheduler.step()


def few_shot_trial(build, settings, dataset):
    train, test = few_shot_pool(dataset, "train"), few_shot_pool(dataset, "test")
    method = build(train.texts)

    def episodes(pool, section, purpose):
        shape = section.model_dump(include={"ways", "shots", "queries"})
        count = range(section.episodes * getattr(section, "epochs", 1))
        classes, members = sample_episodes(pool, **shape, seed=0, purpose=purpose, indices=count)
        clips = Videos(dataset.root, pool.videos, method.views()).load(it.flat for it in members)
        for labels in torch.tensor(classes):
            sizes = section.shots, section.queries
            yield Episodes(next(clips), labels[None], *sizes, 0, labels.tolist())

    [stage] = method.stages(None)
    optimizers = PlainOptimizers(method, stage, settings.train.epochs * settings.train.episodes)
    for episode in episodes(train, settings.train, "train"):
        stage.loss(episode).backward()
        optimizers.step()
    method.eval().requires_grad_(False)
    right = []
    for episode in episodes(test, settings.eval, "evaluate"):
        supports, queries = episode.split(method.encode(episode.clips))
        prototypes = method.prototypes(supports[0], [test.texts[it] for it in episode.classes[0]])
        scores = method.score(method.queries(queries[0])[None], prototypes[None])
        right += (scores.argmax(-1) == episode.targets).flatten().tolist()
    return {"accuracy": 100 * np.mean(right)}


def incremental_trial(build, settings, dataset):
    tasks = split_tasks(dataset, settings.tasks, 0)
    classes = [name for task in tasks for name in task]
    method = build([dataset.texts[name] for name in classes], [len(task) for task in tasks])
    pools = {subset: incremental_pool(dataset, subset, 0) for subset in ("train", "test")}

    def batches(subset, wanted, size, shuffle=False):
        pool = pools[subset]
        labels = torch.tensor([classes.index(pool.classes[label]) for label in pool.labels])
        members = torch.isin(labels, torch.tensor(wanted)).nonzero()[:, 0]
        parts = (members[torch.randperm(len(members))] if shuffle else members).split(size)
        clips = Videos(dataset.root, pool.videos, method.views()).load(it.tolist() for it in parts)
        return parts, (Batch(it, labels[part], part) for it, part in zip(clips, parts, strict=True))

    seen, size = 0, settings.train.batch_size
    for index, names in enumerate(tasks):
        own, seen = range(seen, seen + len(names)), seen + len(names)
        parts, once = batches("train", own, size)
        # The hooks pass over the task several times, and need it decoded only once.
        task = Task(index, own, sum(map(len, parts)), list(once).__iter__)
        with torch.no_grad():
            method.eval().begin_task(task)
        for stage in method.stages(task):
            optimizers = PlainOptimizers(method, stage, stage.updates or stage.epochs * len(parts))
            epochs = (batches("train", own, size, True)[1] for _ in range(stage.epochs))
            for batch in [None] * stage.updates or (batch for epoch in epochs for batch in epoch):
                stage.loss(batch).backward()
                optimizers.step()
        with torch.no_grad():
            method.eval().end_task(task)
            right = [
                method.predict(batch.clips, seen).scores.argmax(-1) == batch.labels
                for batch in batches("test", range(seen), settings.eval.batch_size)[1]
            ]
    return {"accuracy": 100 * torch.cat(right).float().mean().item()}


def run_grid(store, plan):
    """The wall time, and what each cell's trial reports."""
    grid = [
        (plan.cells[run.cell].settings, plan.steps[run.train_ids[0]].inputs, store.url)
        for run in plan.runs
    ]
    started = time.perf_counter()
    # 0 leaves glibc's heaps as they are.
    with environment(MALLOC_ARENA_MAX="0"), connect(None), tempfile.TemporaryDirectory() as folder:
        from ray import tune

        results = tune.Tuner(
            _trial,
            param_space={"cell": tune.grid_search(grid)},
            tune_config=tune.TuneConfig(reuse_actors=True, trial_dirname_creator=str),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        assert not results.errors, results.errors
        reports = [result.metrics for result in results]
    return time.perf_counter() - started, reports


def _trial(config):
    flat, inputs, store = config["cell"]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    registry = Registry()
    settings = Schemas(registry).named(flat["method.name"], flat["protocol"]).restore(flat)
    backbone = Decoded.backbone = load_backbone(settings.backbone, settings.data.size)

    def build(classes, task_sizes=()):
        context = Context(settings, backbone, classes, task_sizes, 0, inputs)
        return registry.model_class(settings.method.name)(context)

    trial = few_shot_trial if settings.protocol == "few_shot" else incremental_trial
    return trial(build, settings, open_dataset(Store(store), settings.data.name))
