"""Step ids: a hash of all that can change a result, and of nothing else.

Changing what is hashed here orphans every stored result. Tests pin the ids.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vcl.backbones.info import BackboneInfo
from vcl.config.settings import Settings
from vcl.planning.schema import Schema
from vcl.store.records import Step, step_key


@dataclass(frozen=True)
class StepIdentity:
    schema: Schema
    settings: Settings[Any]
    backbone: BackboneInfo
    seed: int
    reads: Mapping[str, str]
    """Stands for the step's data: digests of manifest rows, task lists, negatives."""
    parent: Step | None

    def of_training(self) -> str:
        method = self._section("method").items()
        trained = {key: it for key, it in method if not self._is_evaluation_only(key)}
        return self._id(
            kind="train",
            parent=self.parent and step_key(self.parent.id),
            model=self._model(trained),
            train=self._section("train"),
        )

    def of_evaluation(self) -> str:
        method = self._section("method")
        own = {key: it for key, it in method.items() if self._training_left_out(key)}
        return self._id(
            kind="evaluate",
            model=step_key(self.parent.id) if self.parent else self._model(method),
            eval=self._section("eval") | ({"method": own} if own and self.parent else {}),
            timed_on=self._timed_on() if self.settings.eval.timing else None,
        )

    def _id(self, **content: Any) -> str:
        content |= {"seed": self.seed, "reads": self.reads, "data": self._section("data")}
        # The revision stands apart, so that results of an older one are still found, as outdated.
        return f"{digest(content)}-r{self.schema.spec.revision}"

    def _section(self, name: str) -> dict[str, Any]:
        return self.schema.identity(self.settings, name)

    def _is_evaluation_only(self, field: str) -> bool:
        return f"method.{field}" in self.schema.evaluation_only

    def _training_left_out(self, field: str) -> bool:
        key, idle = f"method.{field}", self._idle
        reset = self.parent is not None and key in idle and self.parent.settings[key] != idle[key]
        return reset or self._is_evaluation_only(field)

    @cached_property
    def _idle(self) -> dict[str, Any]:
        return self.schema.idle_in_training(self.settings)

    def _model(self, method: dict[str, Any]) -> dict[str, Any]:
        backbone = self.backbone
        return {"method": method, "backbone": backbone.name_in_ids, "weights": backbone.weights_id}

    def _timed_on(self) -> list[Any]:
        """The device as the sweep asks for it, since a laptop must find a cluster's results."""
        resources = self.settings.resources
        kind = "any" if resources.gpus is None else "gpu" if resources.gpus else "cpu"
        compiled = ["compiled"] if resources.compile else []
        return [resources.accelerator or kind, self.settings.eval.batch_size, *compiled]


def stage_identity(training: Step, stage: str, ignores: Collection[str]) -> str:
    """The same for all trainings that differ only in method settings that the stage `ignores`."""
    left_out = {f"method.{name}" for name in ignores} | {"data.accept_leaks"}
    settings = {
        key: value
        for key, value in training.settings.items()
        if key not in left_out and not key.startswith(("eval.", "resources."))
    }
    return digest([stage, settings, training.model_dump(exclude={"id", "settings"})])


def digest(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
