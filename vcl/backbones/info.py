"""What planning knows of a backbone, and what a worker needs to find it."""

from dataclasses import dataclass, field
from typing import Literal

from vcl.errors import InputError

OtherSizes = Literal["tolerated", "untested", "impossible"]


@dataclass(frozen=True, kw_only=True)
class BackboneInfo:
    name: str
    source: Literal["open_clip", "transformers", "timm", "tiny", "own"]
    architecture: str
    """The source's name for the model, or for its family."""
    weights_id: str
    """A hub name, with its commit if it has one here, or a hash of content."""
    size: int
    """The side of the images that it was trained on, and the default `data.size`."""
    other_sizes: OtherSizes = "untested"
    patch: int | None
    """None unless it is a ViT whose blocks vcl can run."""
    frames: int | None = None
    """Those of a video model's clips, and so `data.frames`. None for an image model."""
    aligned: bool
    """Whether image and text features share a space."""
    tag: str | None = None
    """open_clip's name for the weights."""
    commit: str | None = None
    """That of the hub repository `name`."""
    base: "BackboneInfo | None" = None
    """The model that it adapts, if it is a PEFT adapter alone."""
    file: str | None = field(default=None, compare=False)
    folder: str | None = field(default=None, compare=False)
    strict: bool = field(default=False, compare=False)
    """False in the records of the releases that could misread a checkpoint."""

    @property
    def name_in_ids(self) -> str:
        """A folder counts by its content, so moving it keeps the results."""
        return self.architecture if self.folder else self.name

    def check_trained_at(self, trained: int, size: int) -> None:
        """For a file, whose size planning cannot know, and so cannot make the default."""
        if size != trained:
            raise InputError(
                f"data.size is {size}, but {self.file or self.name} was trained at {trained} "
                f"pixels, and another size can ruin its features. Set it to {trained}.",
                key="data.size",
            )

    def check_size(self, size: int) -> None:
        if self.other_sizes == "impossible" and size != self.size:
            raise InputError(
                f"data.size is {size}, but {self.name} takes only {self.size} pixels.",
                key="data.size",
            )
        if self.patch and size % self.patch:
            nearest = max(round(size / self.patch), 1) * self.patch
            raise InputError(
                f"data.size is {size}, but {self.name} cuts frames into patches of {self.patch} "
                f"pixels. Use a multiple of {self.patch}, such as {nearest}.",
                key="data.size",
            )

    def check_frames(self, frames: int) -> None:
        if self.frames not in (None, frames):
            raise InputError(
                f"data.frames is {frames}, but {self.name} takes clips of {self.frames} frames. "
                "Leave data.frames out, and the backbone sets it.",
                key="data.frames",
            )

    def size_warning(self, size: int) -> str | None:
        if size == self.size or self.other_sizes == "tolerated":
            return None
        return (
            f"data.size is {size}, but {self.name} was trained at {self.size} pixels. "
            "Its features can be far worse at another size."
        )
