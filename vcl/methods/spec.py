"""What planning knows of a method, without loading torch."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from vcl.config.settings import MethodSettings
from vcl.data.views import TransformFactory
from vcl.errors import InputError
from vcl.features.kinds import KINDS, Kind

MethodKind = Literal["few_shot", "class_incremental", "classification"]


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    name: str
    protocol: MethodKind
    """Its default. `few_shot` also serves `cross_dataset`, and `class_incremental` also serves
    `classification`. A method for `classification` is only ever given one task, of all classes.
    """
    other_protocols: Sequence[MethodKind] = field(default=(), repr=False)
    """For a model that implements their interface as well."""
    model: str
    """The model class, as `package.module:Class`, or `Class` for one beside the spec."""
    settings: type[MethodSettings] = MethodSettings
    revision: int = 1
    """Raise it with every fix that changes the method's numbers."""
    trained: bool = True
    """An untrained method has no train step."""
    needs: Sequence[Literal["vit", "aligned"]] = ()
    """What it asks of a backbone besides features: a ViT's blocks, or text in the images' space."""
    features: Sequence[Kind] = field(default=(), repr=False)
    """The kinds that it reads with `clips.features`. A run first encodes them into the store."""
    reads_class_names: bool = False
    """Planning then refuses classes whose names are only numbers."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The method's defaults for other sections, such as `train.lr` or `eval.scoring`."""
    smoke: Mapping[str, Any] = field(default_factory=dict)
    """Settings that `--smoke` must cut down besides the protocol's own."""
    check: Callable[[Any], None] | None = None
    """Given a cell's settings, raises `InputError` if they do not fit together."""
    inputs: Callable[[Any, Sequence[str]], dict[str, Any]] | None = None
    """Reads what training needs from outside, given the method's settings and the training classes.

    It runs while planning. The result is JSON, enters the step's id, and reaches the model as
    `context.inputs`.
    """
    transform: TransformFactory | None = field(default=None, repr=False)
    """Given the method's settings, returns its own augmentation, or None for none.

    That maps one training clip, a uint8 tensor (frames, 3, size, size), to another, after the
    augmentation of `train.*`. Torch's generator is seeded for each clip.
    """

    @property
    def model_class(self) -> Any:
        """The class that `model` names, for a variant to subclass. It loads torch."""
        module, _, name = self.model.rpartition(":")
        if not module:
            raise InputError(f"The model of {self.name} is your own class. Use {name} itself.")
        return getattr(importlib.import_module(module), name)

    def __post_init__(self) -> None:
        for protocol in (self.protocol, *self.other_protocols):
            if protocol not in get_args(MethodKind):
                raise InputError(
                    f"protocol is {protocol}, but should be few_shot, class_incremental or "
                    "classification."
                )
        if not set(self.needs) <= {"vit", "aligned"}:
            raise InputError(f"needs is {self.needs!r}, but should be a list of vit and aligned.")
        if not set(self.features) <= set(KINDS):
            raise InputError(
                f"features is {self.features!r}, but should be a list of {', '.join(KINDS)}."
            )
        if self.transform is not None and not self.trained:
            raise InputError("transform augments a training, but trained is False. Set it to True.")
        if not isinstance(self.model, str):
            raise InputError("model should be the name of the class, in quotes.")
        if type(self.revision) is not int or self.revision < 1:
            raise InputError(f"revision is {self.revision!r}, but should be a whole number from 1.")
        if not (isinstance(self.settings, type) and issubclass(self.settings, MethodSettings)):
            raise InputError("settings should be a subclass of vcl.MethodSettings.")
