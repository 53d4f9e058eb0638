"""Few-shot episodes, each a function of its own index.

Draws come from a hash of (seed, purpose, episode, draw) and not from a generator's stream. So any
range of episodes is made at once, and is the same under every version of NumPy.
"""

from collections.abc import Iterator

import numpy as np

from vcl.data.pools import Pool
from vcl.errors import InputError
from vcl.seeds import derive_seed

_EPISODES_AT_ONCE = 500
_CLIPS_AT_ONCE = 100_000


def sample_episodes(
    pool: Pool, *, ways: int, shots: int, queries: int, seed: int, purpose: str, indices: range
) -> tuple[np.ndarray, np.ndarray]:
    """The episodes' classes, (E, ways), and videos, (E, ways, shots + queries), as pool indices."""
    counts = np.bincount(pool.labels, minlength=len(pool.classes))
    _check_fit(pool, counts, ways, shots + queries)
    origin = np.array([derive_seed("episodes", seed, purpose)], dtype=np.uint64)
    episodes = _branch(origin, np.asarray(indices, dtype=np.uint64))
    classes = _draw_distinct(_branch(episodes, 0), np.array(len(counts)), ways)
    streams = _branch(_branch(episodes, 1)[:, None], np.arange(ways, dtype=np.uint64))
    offsets = _draw_distinct(streams, counts[classes], shots + queries)
    starts = np.cumsum(counts) - counts
    return classes, starts[classes][..., None] + offsets


def scored_episodes(
    pool: Pool, *, ways: int, shots: int, queries: int, seed: int, count: int
) -> Iterator[np.ndarray]:
    """The videos of an evaluation's episodes, in parts, so that their number costs no memory."""
    shape = {"ways": ways, "shots": shots, "queries": queries}
    size = max(1, min(_EPISODES_AT_ONCE, _CLIPS_AT_ONCE // (ways * (shots + queries))))
    for start in range(0, count, size):
        indices = range(start, min(start + size, count))
        yield sample_episodes(pool, **shape, seed=seed, purpose="evaluate", indices=indices)[1]


def _check_fit(pool: Pool, counts: np.ndarray, ways: int, videos: int) -> None:
    if ways > len(counts):
        raise InputError(f"An episode needs {ways} classes, but there are {len(counts)}.")
    if videos > counts.min():
        raise InputError(
            f"An episode needs {videos} videos of each class, but "
            f"{pool.classes[counts.argmin()]} has {counts.min()}."
        )


def _branch(state: np.ndarray, position: np.ndarray | int) -> np.ndarray:
    """Output number `position` of SplitMix64 (Steele, Lea and Flood, 2014) from `state`."""
    bits = state + (np.array(position, dtype=np.uint64, ndmin=1) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _draw_distinct(streams: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """For each stream, `count` distinct numbers below its size, uniformly and in random order."""
    drawn = np.empty((count, *streams.shape), dtype=np.int64)
    for turn in range(count):
        # Pick among the numbers that are left, then step over those that are taken.
        pick = (_branch(streams, turn) >> 1).astype(np.int64) % (sizes - turn)
        for taken in np.sort(drawn[:turn], axis=0):
            pick += pick >= taken
        drawn[turn] = pick
    return np.ascontiguousarray(np.moveaxis(drawn, 0, -1))
