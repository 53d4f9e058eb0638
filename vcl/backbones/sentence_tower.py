"""A frozen sentence encoder, the text side of an image model that has none of its own."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vcl.backbones.blocks import Adapters, AlwaysEval
from vcl.backbones.text_tower import MEMO_SIZE, fp32_no_grad
from vcl.errors import DownloadError, import_extra

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_TOKENS = 256
_NOT_ADAPTABLE = "The sentence encoder is frozen and takes no adapters. Check `text.adaptable`."


class SentenceTower(AlwaysEval):
    """Unit-length sentence embeddings, on the device that this module was moved to.

    Several methods never encode a text, so the model is loaded on first use. Each text is encoded
    once, so the model stays on the CPU, and it is no part of this module's state.
    """

    adaptable = False
    width = feature_width = 384
    depth = 6
    no_features: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("no_features", torch.zeros(0, self.feature_width), persistent=False)

    def qkv_weight(self, block: int) -> Tensor:
        raise ValueError(_NOT_ADAPTABLE)

    def forward(self, texts: Sequence[str], adapters: Adapters | None = None) -> Tensor:
        if adapters:
            raise ValueError(_NOT_ADAPTABLE)
        if not texts:
            return self.no_features
        threads = torch.get_num_threads()
        return torch.stack([_encode(text, threads) for text in texts]).to(self.no_features.device)


@lru_cache(maxsize=MEMO_SIZE)
def _encode(text: str, threads: int) -> Tensor:
    """One text alone. Rounding depends on the thread count, so that is part of the key."""
    with fp32_no_grad(torch.device("cpu")):
        tokenizer, model = _load()
        tokens = tokenizer(text, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        return F.normalize(model(**tokens).last_hidden_state[0].mean(dim=0), dim=0)


@cache
def _load() -> tuple[Any, Any]:
    transformers = import_extra("transformers", "dinov2", purpose="dinov2-small")
    transformers.logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
            model = transformers.AutoModel.from_pretrained(REPOSITORY, use_safetensors=True)
    except OSError as error:
        raise DownloadError(
            f"Cannot load {REPOSITORY}, the text encoder of dinov2-small: {error}",
            key="backbone.name",
        ) from error
    return tokenizer, model.eval()
