"""Which pixels of a video a model gets."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

if TYPE_CHECKING:  # A decoder process would take longer to start.
    from vcl.config.settings import DataSettings, EvalSettings

_HALF = Fraction(1, 2)


class Position(NamedTuple):
    """Where a view lies within the room that its video leaves, from 0 to 1."""

    time: Fraction = _HALF
    crop: Fraction = _HALF


CENTRE = Position()


@dataclass(frozen=True)
class View:
    frames: int
    size: int
    resize: Literal["crop", "squash"] = "crop"
    stride: int | None = None
    """A run of frames this far apart. None takes one from each of `frames` equal segments."""
    position: Position = CENTRE

    @classmethod
    def of(cls, data: "DataSettings") -> Self:
        return cls(data.frames, data.size, data.resize, data.stride)

    def at(self, position: Position) -> Self:
        return self if position == CENTRE else replace(self, position=position)


def scored_positions(settings: "EvalSettings") -> list[Position]:
    """Of `eval.views`: times in the middle of equal shares, and crops from end to end."""
    temporal, spatial = settings.view_counts
    times = [(index + _HALF) / temporal for index in range(temporal)]
    crops = [Fraction(index, spatial - 1) for index in range(spatial)] if spatial > 1 else [_HALF]
    return [Position(time, crop) for time, crop in product(times, crops)]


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
