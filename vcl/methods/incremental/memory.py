"""What a method keeps of the classes that it has learned."""

from functools import partial

import torch
from torch import Tensor, nn

from vcl.methods.interface import Task


class Memory(nn.Module):
    """Labelled items, in buffers that grow from task to task."""

    items: Tensor
    labels: Tensor

    def __init__(self, *item_shape: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.register_buffer("items", torch.empty(0, *item_shape, dtype=dtype))
        self.register_buffer("labels", torch.empty(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, items: Tensor, labels: Tensor) -> None:
        self.items = torch.cat([self.items, items.to(self.items)])
        self.labels = torch.cat([self.labels, labels.to(self.labels)])

    def keep(self, per_class: int) -> None:
        """Drop items at random until no class has more than this many. Sorts them by class."""
        shuffled = torch.randperm(len(self)).to(self.labels.device)
        labels, order = self.labels[shuffled].sort(stable=True)
        rank = torch.arange(len(self), device=labels.device) - torch.searchsorted(labels, labels)
        kept = shuffled[order[rank < per_class]]
        self.items, self.labels = self.items[kept], self.labels[kept]

    def sample(self, count: int, classes: int) -> tuple[Tensor, Tensor]:
        """Items and labels from the first `classes` classes, which are all equally likely."""
        # `bincount` would wait for the GPU.
        place = partial(torch.searchsorted, self.labels.sort().values, self.labels)
        weights = (self.labels < classes) / (place(right=True) - place())
        drawn = torch.multinomial(weights, count, replacement=True)
        return self.items[drawn], self.labels[drawn]


class VideoMemory(Memory):
    """Raw videos to replay, kept as their places in the training set."""

    def __init__(self, per_class: int) -> None:
        super().__init__(dtype=torch.long)
        self.per_class = per_class

    def remember(self, task: Task) -> None:
        # No clip is read, so a batch can be of any size.
        for batch in task.batches(task.videos):
            self.add(batch.indices, batch.labels)
        self.keep(self.per_class)

    def classes_in_training(self, task: Task) -> range:
        """The classes that a batch may hold. Masking the rest protects them from the new ones."""
        return range(task.classes.stop) if len(self) else task.classes
