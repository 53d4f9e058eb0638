"""Which pixels of a video a model gets."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class View:
    frames: int
    size: int
    resize: Literal["crop", "squash"] = "crop"


@dataclass(frozen=True)
class Augmentation:
    """A training clip's random choices, which follow from `seed` and the video's content hash."""

    seed: int
    random_crop: bool = False
    random_frames: bool = False
    flip: bool = False

    def changes(self, view: View) -> bool:
        """Whether the view's pixels depend on the seed. A squashed frame has nothing to crop."""
        return self.random_frames or self.flip or (self.random_crop and view.resize == "crop")
