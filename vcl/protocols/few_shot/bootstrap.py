"""Resamples the videos of episodes, in their roles as query and as support."""

import numpy as np

from vcl.protocols.bootstrap import Replicates, VideoBootstrap, signs

# Episodes are independent, so they can be resampled in bins, whatever their number.
_EPISODE_BINS = 256


class EpisodeBootstrap:
    """For a metric that is the mean of a value for each query. Episodes are added in order."""

    def __init__(self, videos: VideoBootstrap, count: int, shots: int, seed: int) -> None:
        self._videos, self._shots, self._seed, self._episodes = videos, shots, seed, 0
        self._by_video = np.zeros((2, 2, 2, count))
        """By half of the episodes and by role: each video's sum of values, and its uses."""
        self._by_bin = np.zeros((2, _EPISODE_BINS))

    def add(self, places: np.ndarray, values: np.ndarray) -> None:
        """`places` is (episodes, ways, shots + queries), `values` (episodes, ways × queries)."""
        numbers = self._episodes + np.arange(len(places))
        self._episodes += len(places)
        means = values.mean(axis=1)
        supports = places[:, :, : self._shots].reshape(len(places), -1)
        queries = places[:, :, self._shots :].reshape(values.shape)
        # A query decides its own part of an episode. A support bears on all of it.
        roles = [(queries, values / values.shape[1]), (supports, means[:, None])]
        for half, totals in enumerate(self._by_video):
            chosen = numbers % 2 == half
            for (sums, uses), (videos, parts) in zip(totals, roles, strict=True):
                np.add.at(sums, videos[chosen], np.broadcast_to(parts, videos.shape)[chosen])
                np.add.at(uses, videos[chosen], 1)
        np.add.at(self._by_bin[0], numbers % _EPISODE_BINS, means)
        np.add.at(self._by_bin[1], numbers % _EPISODE_BINS, 1)

    def replicates(self) -> Replicates:
        halves = np.array(
            [sum(self._videos.of_sums(*it) for it in half) for half in self._by_video]
        )
        sums, counts = self._by_bin
        # Both rows get the same resampling of episodes, so that their noise counts once.
        bins = signs(f"episodes {self._seed} {it}" for it in range(_EPISODE_BINS))
        episodes = (sums - counts * sums.sum() / self._episodes) @ bins
        values = (2 * halves + episodes) / self._episodes
        return Replicates(values, self._videos.freedom)
