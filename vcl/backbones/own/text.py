"""A user's own text encoder."""

import copy
from functools import lru_cache

import torch
from torch import Tensor, nn

from vcl.backbones.sentence_tower import SentenceTower
from vcl.backbones.text_tower import MEMO_SIZE, fp32_no_grad


class OwnTextTower(SentenceTower):
    """Like the sentence encoder, it stays on the CPU, so its tokenizer need know no device."""

    def __init__(self, encoder: nn.Module, *, aligned: bool) -> None:
        # What it shares with the model of the pixels would otherwise move with that.
        encoder = copy.deepcopy(encoder).float().cpu().eval()

        @lru_cache(maxsize=MEMO_SIZE)
        def encode(text: str, threads: int) -> Tensor:
            with fp32_no_grad(torch.device("cpu")):
                features = encoder([text])
            if not isinstance(features, Tensor) or features.shape[:-1] != (1,):
                found = getattr(features, "shape", type(features).__name__)
                raise ValueError(
                    "the text encoder should return features (texts, width), "
                    f"but for one text returns {found}"
                )
            return features[0].float()

        self._remembered, self.aligned = encode, aligned
        self.width = self.feature_width = len(encode("a photo", torch.get_num_threads()))
        super().__init__()

    def _encode(self, text: str, threads: int) -> Tensor:
        return self._remembered(text, threads)
