"""Pretrains `tiny`: python -m vcl.backbones.tiny.pretrain OUT.safetensors

A few minutes of one core are too little for two random towers to find each other. So the image
tower is first trained against a free vector for each caption, and the text tower then learns to
produce those vectors.
"""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import open_clip
import torch
import torch.nn.functional as F
import typer
from open_clip.pos_embed import get_2d_sincos_pos_embed
from safetensors.torch import save
from torch import Tensor, nn

from vcl.backbones.backbone import ImageTower, TextTower
from vcl.backbones.open_clip.model import image_tower, text_tower
from vcl.backbones.tiny.spec import TINY_CONFIG
from vcl.backbones.tiny.stills import NO_ANSWER, OF_SCENE, Stills, captions_for
from vcl.backbones.tiny.vocabulary import KNOWN_IDS, UNKNOWN_STD

BATCH_SIZE = 96
LEARNING_RATE = 3e-3
LOGIT_SCALE = 20.0
COLOUR_SHARPNESS = 8.0
"""Colour's logits are multiplied by this. They then need little of a feature's length, where they
would otherwise outweigh shape and place in every cosine."""
SIDES = (1, 1, 2, 1, 1, 2, 1, 3)
"""Updates take turns with stills, 2×2 grids and 3×3 grids."""

CAPTIONS = sorted({text for side in SIDES for texts in captions_for(side) for text in texts})
OPENINGS = ("", "a", "a photo of")
MAX_UNKNOWN_WORDS = 4


def pretrain(out: Path, updates: int = 5000, scenes: int = 10000, seed: int = 0) -> None:
    """Train on generated stills, and write the weights to OUT."""
    torch.manual_seed(seed)
    # An embedding table of only the captions' tokens is quick to update and small to ship.
    known_ids = open_clip.tokenize([*CAPTIONS, *OPENINGS]).unique()
    text_config = TINY_CONFIG["text_cfg"] | {"vocab_size": len(known_ids)}
    clip = open_clip.CLIP(
        **TINY_CONFIG | {"text_cfg": text_config}, init_logit_scale=math.log(LOGIT_SCALE)
    )
    image = image_tower(clip, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    targets = train_image_tower(image, Stills(scenes, seed), updates)
    train_text_tower(text_tower(clip), known_ids.tolist(), targets, max(updates // 10, 1))
    weights = {name: weight.contiguous() for name, weight in clip.state_dict().items()}
    out.write_bytes(save(weights | {KNOWN_IDS: known_ids}))


def train_image_tower(tower: ImageTower, stills: Stills, updates: int) -> Tensor:
    """Contrast each picture's true captions with false ones, and return the captions' vectors."""
    _start_with_outline_and_place(tower)
    vectors = nn.Parameter(0.1 * torch.randn(len(CAPTIONS), tower.feature_width))
    colour = list(OF_SCENE).index("colour")

    def loss(update: int) -> Tensor:
        batch = stills.batch(BATCH_SIZE, SIDES[update % len(SIDES)])
        rows = [CAPTIONS.index(text) for texts in batch.captions for text in texts]
        cosines = F.normalize(tower(batch.pixels), dim=-1) @ F.normalize(vectors[rows], dim=-1).T
        choices = list((LOGIT_SCALE * cosines).split([*map(len, batch.captions)], dim=1))
        choices[colour] = COLOUR_SHARPNESS * choices[colour]
        losses = [
            F.cross_entropy(logits, answers, ignore_index=NO_ANSWER, reduction="sum")
            for logits, answers in zip(choices, batch.answers.T, strict=True)
        ]
        losses[colour] = losses[colour] / COLOUR_SHARPNESS
        return torch.stack(losses).sum() / batch.answers.numel()

    _minimise(loss, tower, [vectors], updates)
    return vectors.detach()


def train_text_tower(tower: TextTower, known_ids: list[int], targets: Tensor, updates: int) -> None:
    """Map each caption to its vector, whatever opening and unknown words come with it."""

    def rows(text: str) -> list[int]:
        ids = open_clip.tokenize(text)[0]
        return [known_ids.index(token) for token in ids[: ids.argmax() + 1].tolist()]

    phrasings = [[rows(f"{opening} {text}") for text in CAPTIONS] for opening in OPENINGS]
    unknown = len(known_ids)

    def loss(update: int) -> Tensor:
        extra = [unknown] * (update % (MAX_UNKNOWN_WORDS + 1))
        texts = [[*words, *extra, end] for *words, end in phrasings[update % len(OPENINGS)]]
        ids = nn.utils.rnn.pad_sequence([*map(torch.tensor, texts)], batch_first=True)
        words = tower.words(ids.clamp(max=unknown - 1))
        words = torch.where(ids[..., None] == unknown, UNKNOWN_STD * torch.randn_like(words), words)
        ends = torch.tensor([len(text) - 1 for text in texts])
        features = tower.features(words + tower.positions[: ids.shape[1]], ends)
        return 1 - F.cosine_similarity(features, targets).mean()

    _minimise(loss, tower, [], updates)


@torch.no_grad()
def _start_with_outline_and_place(tower: ImageTower) -> None:
    """Begin with colour-blind filters and strong positions, which a short run is slow to find."""
    filters = tower.patches.weight
    filters.copy_(filters.mean(dim=1, keepdim=True))
    side = math.isqrt(len(tower.positions) - 1)
    tower.positions.copy_(
        0.5 * torch.from_numpy(get_2d_sincos_pos_embed(tower.width, side, cls_token=True))
    )


def _minimise(
    loss_at: Callable[[int], Tensor],
    tower: ImageTower | TextTower,
    others: Sequence[Tensor],
    updates: int,
) -> None:
    matrices = [weight for weight in tower.blocks.parameters() if weight.ndim == 2]
    rest = [weight for weight in tower.parameters() if weight not in set(matrices)]
    optimizers = [
        torch.optim.Muon(matrices, LEARNING_RATE, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([*rest, *others], LEARNING_RATE, (0.9, 0.98), weight_decay=0, fused=True),
    ]
    recent = []
    for update in range(updates):
        loss = loss_at(update)
        loss.backward()
        for optimizer in optimizers:
            warm_up, decay = (update + 1) / 30, 2 * (1 - update / updates)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(warm_up, 1, decay)
            optimizer.step()
            optimizer.zero_grad()
        recent.append(loss.item())
        if len(recent) == 80:
            mean = sum(recent) / len(recent)
            print(f"{type(tower).__name__} {update + 1}/{updates}: {mean:.3f}", file=sys.stderr)
            recent.clear()


if __name__ == "__main__":
    torch.set_num_threads(1)  # Rounding, and so the weights, would depend on the thread count.
    typer.run(pretrain)
