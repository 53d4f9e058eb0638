"""Pretrains `tiny`: python -m vcl.nn.tiny.pretrain OUT.safetensors"""

import math
import sys
from pathlib import Path

import open_clip
import torch
import torch.nn.functional as F
import typer
from safetensors.torch import save_file
from torch import Tensor, nn

from vcl.nn.backbone import ImageTower, TextTower
from vcl.nn.catalog import TINY_CONFIG
from vcl.nn.tiny.stills import NO_ANSWER, Batch, Stills, captions_for
from vcl.nn.tiny.vocabulary import KNOWN_IDS, TABLE, UNKNOWN_STD

BATCH_SIZE = 96
LEARNING_RATE = 2e-3
LOGIT_SCALE = 20.0
SIDES = (1, 1, 2, 1, 1, 2, 1, 3)
"""Updates take turns with stills, 2×2 grids and 3×3 grids."""

_OPENINGS = ("", "a", "a photo of")
_UNKNOWN_SLOTS = 2


class Pretraining(nn.Module):
    """`tiny` with an embedding table of only the captions' tokens, which is quick to update."""

    def __init__(self) -> None:
        super().__init__()
        phrases = [text for side in set(SIDES) for texts in captions_for(side) for text in texts]
        ids = {text: _token_ids(text) for text in (*phrases, *_OPENINGS)}
        self.known_ids = sorted({token for tokens in ids.values() for token in tokens})
        self.rows = {text: [*map(self.known_ids.index, tokens)] for text, tokens in ids.items()}
        text_config = TINY_CONFIG["text_cfg"] | {"vocab_size": len(self.known_ids)}
        self.clip = open_clip.CLIP(
            **TINY_CONFIG | {"text_cfg": text_config}, init_logit_scale=math.log(LOGIT_SCALE)
        )
        self.image = ImageTower(
            self.clip.visual, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
        )
        self.text = TextTower(self.clip)

    def forward(self, batch: Batch) -> Tensor:
        """For each attribute, contrast a picture's true caption with the false ones."""
        images = F.normalize(self.image(batch.pixels), dim=-1)
        texts = F.normalize(self._encode([t for texts in batch.captions for t in texts]), dim=-1)
        choices = (LOGIT_SCALE * images @ texts.T).split([*map(len, batch.captions)], dim=1)
        losses = [
            F.cross_entropy(logits, answers, ignore_index=NO_ANSWER, reduction="sum")
            for logits, answers in zip(choices, batch.answers.T, strict=True)
        ]
        return torch.stack(losses).sum() / batch.answers.numel()

    def weights(self) -> dict[str, Tensor]:
        weights = {name: weight.contiguous() for name, weight in self.clip.state_dict().items()}
        return weights | {KNOWN_IDS: torch.tensor(self.known_ids)}

    def _encode(self, captions: list[str]) -> Tensor:
        """Captions with random openings and unknown words, which the tower learns to pass over."""
        opening = self.rows[_OPENINGS[int(torch.randint(len(_OPENINGS), ()))]][:-1]
        unknown = UNKNOWN_STD * torch.randn(_UNKNOWN_SLOTS, self.text.width)
        table = torch.cat([self.text.words.weight, unknown])
        trailing = [len(self.known_ids) + i for i in range(torch.randint(_UNKNOWN_SLOTS + 1, ()))]
        texts = [
            torch.tensor([*opening, *words, *trailing, end])
            for _, *words, end in map(self.rows.__getitem__, captions)
        ]
        ids = nn.utils.rnn.pad_sequence(texts, batch_first=True)
        tokens = F.embedding(ids, table) + self.text.positions[: ids.shape[1]]
        return self.text.features(tokens, torch.tensor([len(text) - 1 for text in texts]))


def pretrain(out: Path, updates: int = 6000, scenes: int = 12000, seed: int = 0) -> None:
    """Train on generated stills, and write the weights to OUT."""
    torch.manual_seed(seed)
    stills, model = Stills(scenes, seed), Pretraining()
    decaying = {w for name, w in model.clip.named_parameters() if w.ndim > 1 and name != TABLE}
    groups = [
        {"params": [w for w in model.parameters() if w in decaying], "weight_decay": 0.05},
        {"params": [w for w in model.parameters() if w not in decaying], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        LEARNING_RATE,
        total_steps=updates,
        pct_start=0.05,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    losses = []
    for update in range(updates):
        loss = model(stills.batch(BATCH_SIZE, SIDES[update % len(SIDES)]))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if len(losses) == 200:
            print(f"update {update + 1}: loss {sum(losses) / len(losses):.3f}", file=sys.stderr)
            losses.clear()
    save_file(model.weights(), out)


def _token_ids(text: str) -> list[int]:
    ids = open_clip.tokenize(text)[0]
    return ids[: ids.argmax() + 1].tolist()


if __name__ == "__main__":
    torch.set_num_threads(1)  # Rounding, and so the weights, would depend on the thread count.
    typer.run(pretrain)
