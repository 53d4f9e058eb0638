import copy
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcl.methods.clip_fsar.settings import ClipFsarSettings
from vcl.methods.interface import Clips, Context, Episodes, Optimization, Stage, Task
from vcl.methods.matching.model import MatchingMethod


class ClipFsar(MatchingMethod[ClipFsarSettings]):
    def __init__(self, context: Context[ClipFsarSettings]) -> None:
        super().__init__(context)
        self.image = copy.deepcopy(self.backbone.image).requires_grad_()
        self.text_scale = nn.Parameter(torch.tensor(self.settings.text_scale))

    def encode(self, clips: Clips) -> Tensor:
        pixels = clips.pixels(self.view)
        return self.image(pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])

    def stages(self, task: Task) -> list[Stage]:
        train = self.context.settings.train
        adam = partial(torch.optim.Adam, lr=train.lr, weight_decay=self.settings.weight_decay)
        everything = Optimization(self.trained_parameters(), adam, self.settings.lr_factor)
        return [
            Stage(name="train", optimizations=[everything], loss=self.loss, epochs=train.epochs)
        ]

    def loss(self, episodes: Episodes) -> Tensor:
        features, texts = self.encode(episodes.clips), self.encode_text(self.context.classes)
        # Unlike indexing, a look-up adds the gradients of repeated classes in a fixed order.
        alignment = self.alignment_loss(episodes, features, F.embedding(episodes.classes, texts))

        videos = features.mean(dim=1)
        cosines = F.cosine_similarity(videos[:, None].float(), texts[None].float(), dim=-1)
        labels = episodes.classes.flatten().repeat_interleave(episodes.shots + episodes.queries)
        naming = F.cross_entropy(self.text_scale * cosines, labels)
        self.log(text_loss=naming)
        return alignment + self.settings.text_weight * naming
