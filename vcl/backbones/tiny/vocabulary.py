"""How `tiny` fits CLIP's vocabulary of 49,408 tokens into a small file.

Its captions use a few dozen tokens. The file holds their embeddings alone, and every other
token gets a fixed random one.
"""

import numpy as np
import torch
from torch import Tensor

from vcl.backbones.tiny.spec import TINY_CONFIG

KNOWN_IDS = "token_embedding.known_ids"
TABLE = "token_embedding.weight"
UNKNOWN_STD = 0.02


def with_whole_vocabulary(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights as an ordinary open_clip state dict."""
    if KNOWN_IDS not in weights:
        return weights
    text = TINY_CONFIG["text_cfg"]
    # NumPy promises the same numbers from RandomState in every release.
    noise = np.random.RandomState(0).normal(0, UNKNOWN_STD, (text["vocab_size"], text["width"]))
    table = torch.from_numpy(noise).float()
    table[weights[KNOWN_IDS]] = weights[TABLE]
    return {name: weight for name, weight in weights.items() if name != KNOWN_IDS} | {TABLE: table}
