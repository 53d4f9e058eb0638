"""The table that keeps each test episode's videos and scores, and the predictions in it."""

import numpy as np
import polars as pl

from vcl.protocols.bootstrap import Replicates
from vcl.protocols.few_shot.bootstrap import EpisodeBootstrap
from vcl.protocols.predictions import Predictions, rank_classes
from vcl.protocols.spec import StoredEvaluation

MAX_KEPT_NUMBERS = 50_000_000
"""Beyond this, only the first episodes are kept: 1.4 million of them at 5 ways and 1 shot."""


class ScoreKeeper:
    def __init__(self) -> None:
        self._parts: list[pl.DataFrame] = []
        self._numbers = 0

    def add(self, places: np.ndarray, scores: np.ndarray) -> None:
        """`places` are rows of the `videos` table."""
        self._numbers += places.size + scores.size
        if self._numbers <= MAX_KEPT_NUMBERS or not self._parts:
            columns = {"videos": places.astype(np.uint32), "scores": scores}
            flat = {name: it.reshape(len(places), -1) for name, it in columns.items()}
            self._parts.append(pl.DataFrame([pl.Series(*column) for column in flat.items()]))

    def table(self) -> pl.DataFrame:
        return pl.concat(self._parts).with_row_index("episode")


def episode_predictions(evaluation: StoredEvaluation) -> Predictions:
    videos, kept, step = evaluation.table("videos"), evaluation.table("scores"), evaluation.step
    ways, shots = step.settings["eval.ways"], step.settings["eval.shots"]
    places = kept["videos"].to_numpy().reshape(len(kept), ways, -1)
    scores, queries = kept["scores"].to_numpy().reshape(-1, ways), places[:, :, shots:]
    episode, way, _ = np.indices(queries.shape).reshape(3, -1)
    frame = videos[queries.ravel()].select(
        pl.Series("episode", episode),
        "video",
        "class",
        videos["class"][places[episode, scores.argmax(axis=1), 0]].alias("predicted"),
        *(pl.Series(*column) for column in rank_classes(scores, way).items()),
    )

    def bootstrap(values: np.ndarray) -> Replicates:
        episodes = EpisodeBootstrap(evaluation.bootstrap(videos), len(videos), shots, step.seed)
        episodes.add(places, values.reshape(len(places), -1))
        return episodes.replicates()

    return Predictions(frame, bootstrap)
