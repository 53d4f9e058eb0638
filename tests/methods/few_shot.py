"""Few-shot methods on the tiny backbone, and episodes of noise to feed them."""

from dataclasses import dataclass

import torch

from tests.methods.fake_clips import FromPixels
from tests.methods.harness import resolve
from vcl.backbones.loading import load_backbone
from vcl.methods.interface import Context, Episodes
from vcl.methods.matching.otam import otam
from vcl.methods.registry import Registry

CLASSES = ["waving", "opening a door", "sitting down", "pouring tea"]
LEVELS = ["easy", "medium", "hard"]
NEGATIVES = {
    name: {level: [f"{word} {level} {name}" for word in ("red", "left")] for level in LEVELS}
    for name in CLASSES
}


@dataclass
class Pixels(FromPixels):
    """Clips that are already decoded."""

    frames: torch.Tensor

    def pixels(self, view):
        return self.frames


def build(name, settings=(), *, classes=CLASSES):
    """The method in eval mode, with every trained parameter moved off its starting value."""
    resolved = resolve({"method.name": name, "data.frames": 3, **dict(settings)})
    backbone = load_backbone(resolved.backbone, resolved.data.size)
    torch.manual_seed(0)
    context = Context(resolved, backbone, classes, inputs={"negatives": NEGATIVES})
    method = Registry().model_class(name)(context).eval()
    for parameter in method.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    return method


def noise_clips(method, count):
    """Coarse noise, since fine noise looks alike to a backbone in every frame."""
    view = method.view
    coarse = torch.randint(256, (count, view.frames, 2, 2, 3), dtype=torch.uint8)
    frames = coarse.repeat_interleave(view.size // 2, 2).repeat_interleave(view.size // 2, 3)
    return Pixels(method.backbone, frames)


def noise_episodes(method, epoch=0):
    """Two 3-way 2-shot episodes of two queries, which have classes in common."""
    classes = torch.tensor([[2, 0, 3], [0, 1, 2]])
    return Episodes(noise_clips(method, 24), classes, 2, 2, epoch, classes.flatten().tolist())


def cosine(a, b):
    return a @ b / (a.norm() * b.norm())


def visual_logit(method, query, supports, name):
    """One query against one class, pair of frames by pair of frames."""
    tokens = torch.cat([supports.mean(0), method.encode_text([name])])
    prototype, frames = method.head(tokens[None])[0, :-1], method.head(query[None])[0]
    distances = torch.tensor([[1 - cosine(a, b) for b in prototype] for a in frames])
    return -(otam(distances, 0.5) + otam(distances.T, 0.5))


def alignment_loss(method, episodes):
    """The mean cross-entropy, query by query."""
    features = method.encode(episodes.clips).unflatten(0, (*episodes.classes.shape, -1))
    losses = []
    for ways, labels in zip(features, episodes.classes, strict=True):
        sets = [(way[: episodes.shots], CLASSES[c]) for way, c in zip(ways, labels, strict=True)]
        for target, way in enumerate(ways):
            for query in way[episodes.shots :]:
                logits = torch.stack([visual_logit(method, query, *known) for known in sets])
                losses.append(logits.logsumexp(0) - logits[target])
    return torch.stack(losses).mean()
