"""Class-incremental methods on the tiny backbone and `shapes`, driven by plain torch."""

from dataclasses import dataclass
from functools import cache

import torch

from tests.methods.fake_clips import FromPixels
from tests.methods.harness import resolve
from vcl.backbones.loading import load_backbone
from vcl.data.cache import NodeCache
from vcl.data.shapes.actions import listing
from vcl.data.stream import ClipStream
from vcl.methods.interface import Batch, Context, Task
from vcl.methods.registry import Registry

# These differ in looks, so that a frozen backbone can tell them apart.
CLASSES = (
    *("ball_bouncing", "three_rings_shaking"),
    *("box_fading_in", "bar_swinging"),
    *("three_arrows_shaking", "cross_pulsing"),
)
TASK_SIZES = (2, 2, 2)


@cache
def _labelled(classes, subset):
    rows = [(video, name) for video, name, part in listing("shapes") if part == subset]
    return [
        (video, label) for label, own in enumerate(classes) for video, name in rows if name == own
    ]


@cache
def _decoded(classes, subset, view):
    with ClipStream("shapes://shapes", NodeCache.default(), workers=1) as stream:
        return torch.from_numpy(stream.read([v for v, _ in _labelled(classes, subset)], view))


@dataclass
class Shapes(FromPixels):
    classes: tuple[str, ...]
    subset: str
    indices: torch.Tensor

    def __len__(self):
        return len(self.indices)

    @property
    def keys(self):
        return [_labelled(self.classes, self.subset)[i][0].content_hash for i in self.indices]

    def pixels(self, view):
        return _decoded(self.classes, self.subset, view)[self.indices]


def build(name, settings=(), *, classes=CLASSES, task_sizes=TASK_SIZES, seed=0):
    resolved = resolve({"method.name": name, "data.frames": 2, **dict(settings)})
    backbone = load_backbone(resolved.backbone, resolved.data.size)
    torch.manual_seed(seed)
    return Registry().model_class(name)(Context(resolved, backbone, classes, task_sizes, seed))


def videos(method, subset="train", indices=None):
    """Some videos of the subset, or all."""
    classes = tuple(method.context.classes)
    labels = torch.tensor([label for _, label in _labelled(classes, subset)])
    indices = torch.arange(len(labels)) if indices is None else torch.as_tensor(indices)
    clips = Shapes(method.backbone, classes, subset, indices)
    return Batch(clips, labels[indices], indices, sources=clips.keys)


def task_of(method, index):
    sizes = method.context.task_sizes
    classes = range(sum(sizes[:index]), sum(sizes[: index + 1]))
    own = torch.isin(videos(method).labels, torch.tensor(classes)).nonzero()[:, 0]

    def batches(size=10):
        return (videos(method, "train", part) for part in own.split(size))

    return Task(index, classes, len(own), batches)


@torch.no_grad()
def begin(method, index):
    """Start a task, passing through the earlier ones without an update."""
    for earlier in range(index):
        method.begin_task(task_of(method, earlier))
        method.end_task(task_of(method, earlier))
    task = task_of(method, index)
    method.begin_task(task)
    return task


def learn(method):
    """Train on all tasks, and return the method in eval mode."""
    for index in range(len(method.context.task_sizes)):
        task = task_of(method, index)
        with torch.no_grad():
            method.begin_task(task)
        for stage in method.stages(task):
            _run(method, task, stage)
        with torch.no_grad():
            method.end_task(task)
    return method.eval().requires_grad_(False)


def _run(method, task, stage):
    own = [batch.indices for batch in task.batches()]
    indices = torch.cat([*own, torch.tensor(stage.replay, dtype=torch.long)])
    batches = [None] * stage.updates + [
        videos(method, "train", part)
        for _ in range(stage.epochs)
        for part in indices[torch.randperm(len(indices))].split(
            method.context.settings.train.batch_size
        )
    ]
    method.requires_grad_(False)
    schedulers = [
        torch.optim.lr_scheduler.LambdaLR(
            each.optimizer([parameter.requires_grad_() for parameter in each.parameters]),
            lambda update, each=each: each.schedule(update, len(batches)),
        )
        for each in stage.optimizations
    ]
    for batch in batches:
        stage.loss(batch).backward()
        for scheduler in schedulers:
            scheduler.optimizer.step()
            scheduler.optimizer.zero_grad()
            scheduler.step()
