"""Names batches some way ahead of their use, so that they can be fetched meanwhile."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

LOOKAHEAD = 64
"""Videos or episodes, beyond the batch in hand."""


def read_ahead(batches: Iterable[T], size: Callable[[T], int]) -> Iterator[T]:
    """The same batches. Each is drawn from `batches` at least two before it is handed out."""
    drawn: deque[T] = deque()
    for batch in batches:
        drawn.append(batch)
        if len(drawn) > 2 and sum(map(size, drawn)) - size(drawn[0]) >= LOOKAHEAD:
            yield drawn.popleft()
    yield from drawn
