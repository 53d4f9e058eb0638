"""A sweep's frozen features, to use elsewhere."""

import contextlib

import polars as pl

from vcl.api.output import Output
from vcl.api.workspace import Argument, Code, Location, Texts, Workspace
from vcl.data.catalog import open_dataset
from vcl.data.moves import as_known_now
from vcl.data.views import View
from vcl.errors import InputError
from vcl.features.shards import Shards
from vcl.planning.encoding import ShardPlanner
from vcl.report.render.files import frame_text
from vcl.search.plan import plan_extremes

_ROWS_SHOWN = 10


def features(
    *arguments: Argument,
    store: Location | None = None,
    where: Texts = None,
    code: Code = None,
    by_frame: bool = False,
    address: str | None = None,
    format: str | None = None,
    out: Location | None = None,
) -> pl.DataFrame:
    """A row for each video: `path`, `class`, `subset`, `group` and `feature`.

    It first encodes the videos that the store lacks. `frame["feature"].to_numpy()` is
    (videos, width), or with `by_frame` (videos, frames, width).
    """
    from vcl.driver.run import check_runnable, run_shards

    output, workspace = Output(format, out), Workspace(store, code)
    planner, store_used = workspace.planner, workspace.store
    plan = plan_extremes(workspace.plan(arguments, where), planner.resolve)
    check_runnable([plan], store_used)
    shards, readers = ShardPlanner(planner.schemas, store_used), {}
    for step in (step for step in plan.steps.values() if step.kind == "evaluate"):
        view = View.of(planner.schemas.settings_of(step).data)
        readers[shards.key(step, view), step.dataset] = step, view
    if len(keys := {key for key, _ in readers}) > 1:
        raise InputError(
            f"{plan.name} has {len(keys)} sets of features, since its cells differ in view, "
            "backbone or eval.precision. Choose one with --where KEY=VALUE."
        )
    missing = (shard for step, view in readers.values() for shard in shards.missing(step, [view]))
    run_shards(planner, plan.name, list({shard.id: shard for shard in missing}.values()), address)

    datasets = [as_known_now(store_used, open_dataset(store_used, name)) for _, name in readers]
    videos = pl.concat(each.videos.with_columns(dataset=pl.lit(each.name)) for each in datasets)
    with contextlib.closing(Shards(store_used, keys.pop())) as stored:
        rows = stored.read("frames" if by_frame else "clip", videos["content_hash"].to_list())
    names = ["dataset"] * (len(datasets) > 1) + ["path"]
    names += ["start", "end"] * videos["start"].is_not_null().any()
    frame = videos.select(*names, "class", "subset", "group", feature=pl.Series(rows))
    title = f"{plan.name}: {len(frame):,} videos, with features of shape {rows.shape[1:]}"
    return output.write(frame, lambda: frame_text(title, frame.head(_ROWS_SHOWN).drop("feature")))
