"""A backbone that is not loaded for a method that only reads its stored features."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

from torch import nn

from vcl.backbones.backbone import Backbone


class DeferredBackbone(Backbone):
    """Its towers load when they are first asked for."""

    def __init__(self, load: Callable[[], Backbone], aligned: bool, feature_width: int) -> None:
        nn.Module.__init__(self)
        self._load, self._aligned, self._feature_width = cache(load), aligned, feature_width

    @property
    def aligned(self) -> bool:
        return self._aligned

    @property
    def feature_width(self) -> int:
        return self._feature_width

    def __getattr__(self, name: str) -> Any:
        if name in ("image", "text", "logit_scale", "identity"):
            return getattr(self._load(), name)
        return super().__getattr__(name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Backbone:
        return copy.deepcopy(self._load(), memo)
