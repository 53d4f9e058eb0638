"""A text transformer, which takes adapters and remembers what they cannot change."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vcl.backbones.blocks import Adapters, Tower, parameter
from vcl.devices import indices_on

MEMO_SIZE = 4096
"""Texts remembered. All class names and negatives of the largest benchmark come to about 1,750."""


@contextmanager
def fp32_no_grad(device: torch.device) -> Iterator[None]:
    """Compute plain fp32 tensors, whatever mode the first caller to need them is in."""
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(device.type, enabled=False):
        yield


class TextTower(Tower):
    """It is read at the last token that `tokenize` gives."""

    adaptable = aligned = True

    def __init__(
        self,
        blocks: Iterable[nn.Module],
        *,
        tokenize: Callable[[str], Tensor],
        causal: bool,
        words: nn.Module,
        positions: Tensor,
        last_norm: nn.Module,
        projection: Tensor,
        projection_bias: Tensor | None = None,
    ) -> None:
        """Unless the tower is causal, `tokenize` pads every text to the same length."""
        super().__init__(blocks, projection, causal=causal)
        self.tokenize, self.words, self.positions = tokenize, words, parameter(positions)
        self.last_norm, self.projection = last_norm, parameter(projection)
        self.projection_bias = parameter(projection_bias)
        self._memo: OrderedDict[tuple[object, ...], Tensor] = OrderedDict()

    def forward(self, texts: Sequence[str], adapters: Adapters | None = None) -> Tensor:
        """Features (N, feature_width). Each distinct text is encoded once."""
        if not texts:
            return self.projection.new_zeros(0, self.feature_width)
        rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        if any(weight.requires_grad for weight in self.parameters()):
            self._memo.clear()
            features = self._finish([self._embed(text) for text in rows], 0, adapters)
        elif adapters:
            start = min(*adapters, self.depth)
            features = self._finish([self._recall(text, start) for text in rows], start, adapters)
        else:
            features = torch.stack([self._recall(text, None) for text in rows])
        # On the CPU this backward pass adds repeated rows in a fixed order, unlike indexing's.
        order = indices_on(features.device, [rows[text] for text in texts])
        return features.index_select(0, order)

    def features(
        self, tokens: Tensor, ends: Tensor, start: int = 0, adapters: Adapters | None = None
    ) -> Tensor:
        """Features of texts (N, L, width) that end at `ends`, from block `start` on."""
        features = self.last_norm(self.upper(tokens, start, ends, adapters)) @ self.projection
        return features if self.projection_bias is None else features + self.projection_bias

    def _finish(self, texts: list[Tensor], start: int, adapters: Adapters | None = None) -> Tensor:
        # Only the texts of a causal tower differ in length, and there padding changes nothing.
        tokens = pad_sequence(texts, batch_first=True)
        ends = indices_on(tokens.device, [len(text) - 1 for text in texts])
        return self.features(tokens, ends, start, adapters)

    def _embed(self, text: str) -> Tensor:
        ids = self.tokenize(text)
        return self.words(ids.to(self.positions.device)) + self.positions[: len(ids)]

    def _recall(self, text: str, stop: int | None) -> Tensor:
        """A text's tokens before block `stop`, or with None its feature.

        Each text is computed alone, since rounding would otherwise depend on its batch.
        """
        device = self.positions.device
        key = (text, stop, device, torch.get_num_threads())
        if key not in self._memo:
            with fp32_no_grad(device):
                tokens = self._embed(text)
                batch = (
                    self._finish([tokens], 0) if stop is None else self.lower(tokens[None], stop)
                )
                self._memo[key] = batch[0]
            if len(self._memo) > MEMO_SIZE:
                self._memo.popitem(last=False)
        self._memo.move_to_end(key)
        return self._memo[key]
