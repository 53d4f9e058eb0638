"""A frozen pair of towers, as methods see it."""

from vcl.backbones.blocks import Adapters, AlwaysEval, Prefixes
from vcl.backbones.image_tower import ImageTower
from vcl.backbones.sentence_tower import SentenceTower
from vcl.backbones.text_tower import TextTower

__all__ = ["Adapters", "Backbone", "ImageTower", "Prefixes", "SentenceTower", "TextTower"]


class Backbone(AlwaysEval):
    """Shared by all steps in a process, so never change it: train a deep copy of a tower."""

    def __init__(
        self, image: ImageTower, text: TextTower | SentenceTower, logit_scale: float, identity: str
    ) -> None:
        super().__init__()
        self.image = image
        self.text = text
        self.logit_scale = logit_scale
        """The factor from the cosine of an image and a text to a logit."""
        self.identity = identity
        """Name, weights and input size: all that frozen features depend on besides their input."""
        self.requires_grad_(False).eval()

    @property
    def aligned(self) -> bool:
        """Whether image and text features share a space."""
        return isinstance(self.text, TextTower)
