from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from vcl.methods.matching.options import TemplateSettings
from vcl.methods.prototype.model import Prototype


class ZeroShot(Prototype[TemplateSettings]):
    def prototypes(self, supports: Tensor, names: Sequence[str]) -> Tensor:
        sentences = [self.settings.sentence(name) for name in names]
        return F.normalize(self.backbone.text(sentences), dim=-1)
