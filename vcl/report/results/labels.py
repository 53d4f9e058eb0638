"""What tables and figures call a sweep's axes, values and metrics."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from vcl.planning.plan import Label
from vcl.planning.yaml_reader import parse_scalar
from vcl.protocols.metric import Metric
from vcl.report.results.axes import ABSENT, Axes, Place, is_name, value_key, value_label

_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+"
)


def one_line(text: str) -> str:
    """Without line breaks, or the characters that would steer a terminal or break an SVG file."""
    return _UNPRINTABLE.sub(" ", text)


class Phrase(str):
    """Plain text that keeps the labels it is made of, since some may have a LaTeX form."""

    labels: list[Label]


def joined(separator: str, parts: Iterable[str | Label]) -> Phrase:
    """Like `str.join`, which would lose the LaTeX. Empty parts are left out."""
    labels: list[Label] = []
    for part in filter(None, parts):
        labels += [Label(plain=separator)] if labels else []
        if isinstance(part, Phrase):
            labels += part.labels
        else:
            labels.append(part if isinstance(part, Label) else Label(plain=part))
    phrase = Phrase(one_line("".join(label.plain for label in labels)))
    phrase.labels = labels
    return phrase


class Labels:
    """The `labels` of the sweep's `table` block. What has none goes by its name."""

    def __init__(self, axes: Axes, labels: dict[str, Label]) -> None:
        self._axes = axes
        self._names = {name: joined("", [label]) for name, label in labels.items()}
        self._values: dict[tuple[str, Hashable], str] = {}
        for name, label in self._names.items():
            for axis in axes.names:
                if (typed := name.removeprefix(f"{axis}.")) != name:
                    self._values[axis, typed] = label
                    self._values[axis, value_key(parse_scalar(typed))] = label

    def name(self, name: str) -> str:
        """Of an axis, or of a name such as a data set's."""
        return self._names.get(name, one_line(name))

    def metric(self, metric: Metric) -> str:
        return self._names.get(metric.name, one_line(metric.label))

    def value(self, axis: str, value: Any) -> str:
        if (own := self._values.get((axis, value_key(value)))) is not None:
            return own
        if isinstance(value, list):
            return joined("", ["[", joined(", ", (self.value(axis, it) for it in value)), "]"])
        return self.name(value) if isinstance(value, str) else value_label(value)

    def values(self, axes: Sequence[str], place: Place) -> list[str]:
        return [
            "" if position == ABSENT else self.value(axis, self._axes.values[axis][position])
            for axis, position in zip(axes, place, strict=True)
        ]

    def describe(self, axes: Sequence[str], place: Place) -> str:
        """Such as `P2A, α=0.1`. A name, or a value with a label, needs no axis before it."""
        parts = []
        for axis, position in zip(axes, place, strict=True):
            if position != ABSENT:
                value = self._axes.values[axis][position]
                label = self.value(axis, value)
                alone = is_name(axis, value) or label != value_label(value)
                parts.append(label if alone else joined("=", [self.name(axis), label]))
        return joined(", ", parts)

    def describe_cell(self, cell: int) -> str:
        return self.describe(self._axes.varying, self._axes.place(cell, self._axes.varying))
