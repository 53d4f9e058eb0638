"""Each new video as the one query of an episode, whose support sets are the examples."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from vcl.data.class_names import readable
from vcl.errors import InputError
from vcl.methods.interface import Clips
from vcl.protocols.classifier import Classifier, TrainedModel


def classifier(model: TrainedModel, examples: Mapping[str, Iterable[Clips]]) -> Classifier:
    method = model.build()
    # A class at a time, since their numbers of examples may differ.
    by_class = [
        method.prototypes(torch.cat([method.encode(it) for it in batches])[None], [readable(name)])
        for name, batches in examples.items()
    ]
    if len({it.shape for it in by_class}) > 1:
        raise InputError(
            f"{method.settings.name} needs as many examples of each class as of the others."
        )
    prototypes = torch.cat(by_class)

    def scores(clips: Clips) -> Tensor:
        queries = method.queries(method.encode(clips))
        return torch.cat([method.score(it[None, None], prototypes[None])[0] for it in queries])

    return Classifier(list(examples), scores)
