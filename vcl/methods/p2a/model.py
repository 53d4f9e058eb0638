import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcl.backbones.backbone import Adapters, FeatureTower, ImageTower, SentenceTower, TextTower
from vcl.errors import InputError
from vcl.methods.interface import Clips, Context, Episodes, Optimization, Stage, Task
from vcl.methods.matching.model import MatchingMethod, unit_vectors
from vcl.methods.p2a.adapter import SubspaceAdapter, principal_basis
from vcl.methods.p2a.settings import P2ASettings


def contrastive_loss(
    videos: Tensor, positives: Tensor, negatives: Tensor, temperature: float
) -> Tensor:
    """Pull each video to its class's positive and away from that class's negatives.

    videos is (classes, videos, width), positives (classes, width), negatives (classes, M, width).
    """
    candidates = torch.cat([positives[:, None], negatives], dim=1)
    cosines = F.cosine_similarity(videos[:, :, None].float(), candidates[:, None].float(), dim=-1)
    return -(cosines / temperature).log_softmax(dim=-1)[..., 0].mean()


def cosine_decay(update: int, updates: int) -> float:
    return (1 + math.cos(math.pi * update / updates)) / 2


class P2A(MatchingMethod[P2ASettings]):
    def __init__(self, context: Context[P2ASettings]) -> None:
        super().__init__(context)
        image, text = self.backbone.image, self.backbone.text
        self.image_blocks = self._adapt(image)
        self.text_blocks = self._adapt(text) if text.adaptable else nn.ModuleDict()

    def text_adapters(self) -> Adapters:
        return _by_block(self.text_blocks)

    def encode(self, clips: Clips) -> Tensor:
        tower, adapters = self.backbone.image, _by_block(self.image_blocks)
        if not adapters:
            return self.frozen_frames(clips)
        start = min(adapters)
        tokens = clips.tokens(start, self.view)
        features = tower.features(tokens.flatten(0, 1), start=start, adapters=adapters)
        return features.unflatten(0, tokens.shape[:2])

    def queries(self, features: Tensor) -> Tensor:
        if self.settings.reading == "otam":
            return super().queries(features)
        frames = self.head(features)
        return unit_vectors(frames, frames.mean(dim=1))

    def stages(self, task: Task) -> list[Stage]:
        train = self.context.settings.train
        adamw = partial(torch.optim.AdamW, lr=train.lr, weight_decay=self.settings.weight_decay)
        everything = Optimization(self.trained_parameters(), adamw, cosine_decay)
        return [
            Stage(name="train", optimizations=[everything], loss=self.loss, epochs=train.epochs)
        ]

    def loss(self, episodes: Episodes) -> Tensor:
        classes = [self.context.classes[index] for index in episodes.listed_classes]
        names = [
            text for name in classes for text in (name, *self._negatives(name, episodes.epoch))
        ]
        # Each class's name and then its negatives, from one pass through the text tower.
        texts = self.encode_text(names).unflatten(0, (len(classes), -1))
        return self.loss_from_features(episodes, self.encode(episodes.clips), texts)

    def loss_from_features(self, episodes: Episodes, features: Tensor, texts: Tensor) -> Tensor:
        """All of the loss after the towers. Variants override it, so its signature is public.

        features is (videos, frames, width), in the order of `episodes.clips`. texts is
        (episodes × ways, 1 + negatives, width): each class's name, and then its negatives.
        """
        class_texts = texts[:, 0].unflatten(0, episodes.classes.shape)
        if self.settings.reading == "otam":
            alignment = self.alignment_loss(episodes, features, class_texts)
        else:
            features = self.head(features)
            alignment = self._text_loss(episodes, features.mean(dim=1), class_texts)
        if self.settings.alpha == 0:
            return alignment

        videos = features.mean(dim=1).unflatten(0, (len(texts), -1))
        by_text = self.settings.positive == "text"
        positives = texts[:, 0] if by_text else videos[:, : episodes.shots].mean(dim=1)
        contrast = contrastive_loss(videos, positives, texts[:, 1:], self.settings.temperature)
        self.log(contrastive_loss=contrast)
        return alignment + self.settings.alpha * contrast

    def _skipped_in_training(self) -> set[str]:
        return set() if self.settings.reading == "otam" else {"queries", "prototypes", "score"}

    def _text_loss(self, episodes: Episodes, videos: Tensor, texts: Tensor) -> Tensor:
        """Cross-entropy of the queries' cosines with their episode's class texts."""
        _, queries = episodes.split(videos)
        cosines = F.cosine_similarity(queries[:, :, None].float(), texts[:, None].float(), dim=-1)
        return self.query_loss(episodes, self.text_scale * cosines)

    def _negatives(self, name: str, epoch: int) -> list[str]:
        if self.settings.alpha == 0:
            return []
        if "negatives" not in self.context.inputs:
            raise InputError(
                f"{self.settings.name} builds on P2A, but its spec reads no negatives. Make the "
                'spec with dataclasses.replace(vcl.method_spec("p2a"), name=…, model=…).'
            )
        level = self.settings.level(epoch, self.context.settings.train.epochs)
        return self.context.inputs["negatives"][name][level]

    def _adapt(self, tower: ImageTower | FeatureTower | TextTower | SentenceTower) -> nn.ModuleDict:
        settings = self.settings
        adapters = nn.ModuleDict()
        if not settings.adapted_fraction:
            return adapters
        count = max(1, round(settings.adapted_fraction * tower.depth))
        for block in range(tower.depth - count, tower.depth):
            adapters[str(block)] = SubspaceAdapter(
                tower.width,
                self._protected_bases(tower.qkv_weight(block)),
                rank=settings.rank,
                scale=settings.adapter_gain / math.sqrt(settings.rank),
                dropout=settings.adapter_dropout,
            )
        return adapters

    def _protected_bases(self, qkv: Tensor) -> list[Tensor]:
        subspace, width = self.settings.subspace, qkv.shape[1]
        if subspace == "none":
            return []
        if subspace != "entropy" and subspace >= width:
            raise InputError(
                f"method.subspace is {subspace}, but a tower of the backbone is only {width} wide, "
                f"which leaves nothing to adapt. Use less than {width}.",
                key="method.subspace",
            )
        weights = qkv.chunk(3) if self.settings.svd == "separate" else (qkv,)
        return [principal_basis(weight, subspace) for weight in weights]


def _by_block(adapters: nn.ModuleDict) -> Adapters:
    return {int(block): adapter for block, adapter in adapters.items()}
