from collections.abc import Sequence
from typing import TypeVar

import torch.nn.functional as F
from torch import Tensor

from vcl.config.settings import MethodSettings
from vcl.methods.interface import Clips, FewShotMethod

M = TypeVar("M", bound=MethodSettings)


class Prototype(FewShotMethod[M]):
    def encode(self, clips: Clips) -> Tensor:
        return F.normalize(clips.features("clip", self.view), dim=-1)

    def prototypes(self, supports: Tensor, names: Sequence[str]) -> Tensor:
        return F.normalize(supports.mean(dim=1), dim=-1)

    def score(self, queries: Tensor, prototypes: Tensor) -> Tensor:
        return queries @ prototypes.mT
