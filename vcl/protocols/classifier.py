"""What a protocol's `predict.py` is given to classify new videos, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from vcl.methods.interface import Clips, Context, Method
from vcl.seeds import derive_seed


def initialise(model_class: type[Method[Any]], context: Context[Any], device: torch.device) -> Any:
    """The method as it is before any training."""
    torch.manual_seed(derive_seed(context.seed, "initialise"))
    return model_class(context).to(device).eval()


@dataclass(frozen=True)
class TrainedModel:
    model_class: type[Method[Any]]
    context: Context[Any]
    """Without its classes, which not every protocol shows to a method at test time."""
    state: Mapping[str, Tensor]
    tasks: Sequence[Mapping[str, str]]
    """The classes that it learned, each with its readable name."""
    device: torch.device

    def build(self, classes: Sequence[str] = (), task_sizes: Sequence[int] = ()) -> Any:
        context = replace(self.context, classes=classes, task_sizes=task_sizes)
        method = initialise(self.model_class, context, self.device)
        method.load_state(self.state)
        return method


@dataclass(frozen=True)
class Classifier:
    classes: Sequence[str]
    scores: Callable[[Clips], Tensor]
    """(videos, classes). No video affects another's."""


class Predictor(Protocol):
    """The function of a protocol's `predict.py`."""

    def classifier(
        self, model: TrainedModel, examples: Mapping[str, Iterable[Clips]]
    ) -> Classifier:
        """`examples` has each class's videos in batches, if the protocol `needs_examples`."""
