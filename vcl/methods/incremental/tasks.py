"""Which task a class belongs to."""

from collections.abc import Sequence

import torch
from torch import Tensor


def task_of_class(task_sizes: Sequence[int]) -> Tensor:
    """(classes,): the index of the task that brings each class."""
    return torch.arange(len(task_sizes)).repeat_interleave(torch.tensor(task_sizes))
