"""New videos among all classes, as they are tested after the last task."""

from collections.abc import Iterable, Mapping

from vcl.methods.interface import Clips
from vcl.protocols.classifier import Classifier, TrainedModel


def classifier(model: TrainedModel, examples: Mapping[str, Iterable[Clips]]) -> Classifier:
    texts = {name: text for task in model.tasks for name, text in task.items()}
    method = model.build(list(texts.values()), [len(task) for task in model.tasks])
    return Classifier(list(texts), lambda clips: method.predict(clips, len(texts)).scores)
