"""How long a step should take, from those most like it that have been timed."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from vcl.store.records import Step


def family_of(step: Step) -> Hashable:
    return step.method, step.dataset, step.weights


def settings_that_take_time(step: Step) -> list[tuple[str, Any]]:
    """Any of a method's may change its work. The learning rate does not."""
    ignored = ("train.lr", "eval.") if step.kind == "train" else ("train.lr",)
    return sorted(item for item in step.settings.items() if not item[0].startswith(ignored))


@dataclass(frozen=True)
class Workload:
    """All that a forecast knows of a step. Its seed and its fold make no difference."""

    kind: str
    family: Hashable
    """Within one, time is taken to be in proportion to `units`."""
    view: str
    """Steps that read the same pixels share the cache."""
    settings: str
    units: float

    @classmethod
    def of(cls, step: Step) -> Self:
        settings = step.settings
        if step.kind == "encode":
            pixels = settings["data.frames"] * settings["data.size"] ** 2
            view = repr([step.dataset, pixels])
            return cls(step.kind, step.weights, view, view, len(step.inputs["videos"]) * pixels)
        own = settings_that_take_time(step)
        units = settings.get("train.epochs", 1) if step.kind == "train" else 1
        view = repr([item for item in own if item[0].startswith("data.")])
        return cls(step.kind, family_of(step), view, repr(own), units or 1)

    @cached_property
    def groups(self) -> tuple[Hashable, Hashable, Hashable]:
        """Its equals, those of its family that share its cache, and all of its family."""
        family = self.kind, self.family
        return (*family, self.view, self.settings), (*family, self.view), family


class Paces:
    """Later steps count for more, since the first ones meet cold caches."""

    def __init__(self) -> None:
        self._means: dict[Hashable, tuple[int, float]] = {}
        """By group: its steps, and their seconds for a unit."""

    def add(self, workload: Workload, seconds: float, caching: float = 0.0) -> None:
        """Those that share its cache are spared the `caching` seconds in which it filled it."""
        if_cached = max(0.0, seconds - caching)
        for group, taken in zip(workload.groups, (if_cached, if_cached, seconds), strict=True):
            pace = taken / workload.units
            count, mean = self._means.get(group, (0, 0.0))
            # The nth has the weight n.
            self._means[group] = count + 1, mean + (pace - mean) * 2 / (count + 2)

    def expect(self, workload: Workload) -> tuple[float | None, float | None]:
        """Its seconds by its equals, and by the closest others of its family."""
        equal, same_view, family = (
            self._means[group][1] * workload.units if group in self._means else None
            for group in workload.groups
        )
        return equal, family if same_view is None else same_view
