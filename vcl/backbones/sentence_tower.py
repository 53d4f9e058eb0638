"""A frozen sentence encoder, the text side of an image model that has none of its own."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vcl.backbones.blocks import Adapters, AlwaysEval
from vcl.backbones.copies import sentence_encoder_folder
from vcl.backbones.text_tower import MEMO_SIZE, fp32_no_grad
from vcl.errors import import_extra
from vcl.store.store import Store

_MAX_TOKENS = 256
_NOT_ADAPTABLE = "This text encoder is frozen and takes no adapters. Check `text.adaptable`."


class SentenceTower(AlwaysEval):
    """Unit-length sentence embeddings, on the device that this module was moved to.

    Several methods never encode a text, so the model is loaded on first use. Each text is encoded
    once, so the model stays on the CPU, and it is no part of this module's state.
    """

    adaptable = aligned = False
    width = feature_width = 384
    depth = 6
    no_features: Tensor

    def __init__(self, store_url: str | None = None) -> None:
        super().__init__()
        self._store_url = store_url
        self.register_buffer("no_features", torch.zeros(0, self.feature_width), persistent=False)

    def qkv_weight(self, block: int) -> Tensor:
        raise ValueError(_NOT_ADAPTABLE)

    def forward(self, texts: Sequence[str], adapters: Adapters | None = None) -> Tensor:
        if adapters:
            raise ValueError(_NOT_ADAPTABLE)
        if not texts:
            return self.no_features
        features = [self._encode(text, torch.get_num_threads()) for text in texts]
        return torch.stack(features).to(self.no_features.device, non_blocking=True)

    def _encode(self, text: str, threads: int) -> Tensor:
        return _encode(text, threads, self._store_url)


@lru_cache(maxsize=MEMO_SIZE)
def _encode(text: str, threads: int, store_url: str | None) -> Tensor:
    """One text alone. Rounding depends on the thread count, so that is part of the key."""
    with fp32_no_grad(torch.device("cpu")):
        tokenizer, model = _load(store_url)
        tokens = tokenizer(text, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        return F.normalize(model(**tokens).last_hidden_state[0].mean(dim=0), dim=0)


@lru_cache(maxsize=1)
def _load(store_url: str | None) -> tuple[Any, Any]:
    transformers = import_extra("transformers", "transformers", purpose="The sentence encoder")
    transformers.logging.disable_progress_bar()
    folder = sentence_encoder_folder(Store(store_url) if store_url else None)
    with torch.random.fork_rng(devices=[]):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True)
    return tokenizer, model.eval()
