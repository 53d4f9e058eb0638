"""A training's scalars, update by update."""

import polars as pl

SCHEMA = pl.Schema(
    {
        "task": pl.Int32,
        "stage": pl.String,
        "update": pl.Int64,
        "name": pl.String,
        "value": pl.Float64,
    }
)


class Curves:
    def __init__(self, earlier: pl.DataFrame | None = None) -> None:
        self._frame = pl.DataFrame(schema=SCHEMA) if earlier is None else earlier
        self._rows: list[tuple[int, str, int, str, float]] = []
        self._updates = self._frame["update"].n_unique()

    def add(self, task: int, stage: str, scalars: dict[str, float]) -> None:
        self._rows += [(task, stage, self._updates, *scalar) for scalar in scalars.items()]
        self._updates += 1

    def frame(self) -> pl.DataFrame:
        if self._rows:
            added = pl.DataFrame(self._rows, schema=SCHEMA, orient="row")
            self._frame, self._rows = pl.concat([self._frame, added], rechunk=True), []
        return self._frame
