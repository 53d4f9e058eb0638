"""Which images in a folder are a video's frames, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

from vcl.data.video import BadVideo

MAX_IMAGE_BYTES = 2 * 10**8
FRAME_NAME = re.compile(r"(?!\.)(.*?)([0-9]{1,18})([^0-9]*\.(?:jpe?g|png|bmp|webp|tiff?))", re.I)
# TSN and MMAction2 keep optical flow beside the frames.
_FLOW = re.compile(r"flow(?![a-z]{2})|[xy]_$", re.I)


def is_flow(name: str) -> bool:
    match = FRAME_NAME.fullmatch(name)
    return bool(match and _FLOW.match(match[1]))


class FrameFiles(NamedTuple):
    """The names of a folder's frames, in a form that stays small for millions of them."""

    pattern: str
    """As in `img_%05d.jpg`."""
    runs: list[list[int]]
    """The numbers, as the arguments of one `range` after another."""

    @classmethod
    def among(cls, names: Iterable[str]) -> Self | None:
        """The numbered images among these files. `BadVideo` if they are not one sequence."""
        series: dict[tuple[str, str], list[str]] = defaultdict(list)
        for match in filter(None, map(FRAME_NAME.fullmatch, names)):
            series[match[1], match[3]].append(match[2])
        kept = sorted(key for key in series if not _FLOW.match(key[0])) or sorted(series)
        if not kept:
            return None
        if len(kept) > 1:
            first, second = (min(series[key]).join(key) for key in kept[:2])
            raise BadVideo(
                f"ambiguous: {first} and {second} are not of one sequence. Frames are counted by "
                "the last number in their names, which must otherwise be the same"
            )
        [(before, after)], digits = kept, series[kept[0]]
        width = min(map(len, digits))
        odd = [number for number in digits if str(int(number)).zfill(width) != number]
        if re.fullmatch(r"[0-9]+\.", before):  # As times, 0.25.png would come before 0.5.png.
            odd = [number for number in digits if len(number) > width]
        if odd:
            first, second = (before + it + after for it in (min(digits, key=len), min(odd)))
            raise BadVideo(f"ambiguous: {first} and {second} are numbered in different ways")
        pattern = f"%0{width}d".join(part.replace("%", "%%") for part in (before, after))
        return cls.numbered(pattern, sorted(map(int, digits)))

    @classmethod
    def numbered(cls, pattern: str, numbers: Sequence[int]) -> Self:
        step = _step(numbers)
        runs: list[list[int]] = []
        for number in numbers:
            if runs and runs[-1][1] == number:
                runs[-1][1] += step
            else:
                runs.append([number, number + step, step])
        return cls(pattern, runs)

    def numbers(self) -> list[int]:
        return [number for run in self.runs for number in range(*run)]

    def names(self) -> list[str]:
        return [self.pattern % number for number in self.numbers()]

    def times(self, fps: float) -> list[float]:
        """When each frame starts, and then when the last one ends. A gap takes its time."""
        first, _, step = self.runs[0]
        return [(it - first) / step / fps for it in (*self.numbers(), self.runs[-1][1])]

    def gap(self) -> str | None:
        """Every fifth frame is no gap, if it is every fifth throughout."""
        if len(self.runs) == 1:
            return None
        lacking = sum(len(range(run[1], after[0], run[2])) for run, after in pairwise(self.runs))
        more = f" and {lacking - 1:,} more" if lacking > 1 else ""
        return f"lacks {self.pattern % self.runs[0][1]}{more}"


def _step(numbers: Sequence[int]) -> int:
    steps = {after - number for number, after in pairwise(numbers)}
    # Two frames do not show a rhythm.
    return min(steps) if len(numbers) > 2 else 1
