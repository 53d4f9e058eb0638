"""What the commands say of intervals."""

import json
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.command import call_vcl
from tests.report.sweeps import (
    CROSS_DATASET,
    INCREMENTAL,
    VARIANTS,
    episodes,
    fill,
    finish,
    finish_all,
    luck,
    plan_sweep,
    videos,
    write_sweep,
)
from vcl.data.catalog import open_dataset
from vcl.data.shapes.generate import video_bytes
from vcl.driver.planner import Planner
from vcl.errors import InputError
from vcl.methods.registry import Registry
from vcl.planning.stored import store_plan
from vcl.protocols.bootstrap import Resampled, SourceGroups, marker_fields
from vcl.protocols.registry import PROTOCOLS
from vcl.protocols.spec import EvaluationTables
from vcl.report.plots.draw import draw
from vcl.report.results.runs import SweepResults

ACTIONS = ("ball_bouncing", "three_rings_shaking", "box_fading_in", "bar_swinging")
NOT_RESAMPLED = {"replicates_from": ""}


@pytest.fixture
def rows(vcl):
    return lambda *arguments: json.loads(vcl(*arguments, "--format=json").stdout)


def test_the_default_is_over_seeds_and_videos(vcl, rows, store):
    plan = plan_sweep(store, {"eval.ways": [5]}, base={"method.name": "p2a"})
    finish_all(store, plan, values := [49.9, 50.0, 50.1], luck("p2a", 2))
    name = store_plan(store, plan)

    (usual,) = rows("table", name)
    both, seeds, by_video = (
        rows("table", name, "--over", over)[0] for over in ("both", "seeds", "videos")
    )

    assert usual == both
    assert (usual["high"], usual["interval_over"]) == (
        pytest.approx(54, abs=0.05),
        "seeds and videos",
    )
    assert (by_video["high"], by_video["interval_over"]) == (pytest.approx(54, abs=0.05), "videos")
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert (seeds["low"], seeds["high"]) == pytest.approx(tuple(student))
    assert not [column for column in usual if "wide" in column]
    shown = vcl("table", name).stdout
    assert f"50.00 ± {usual['high'] - 50:.2f}\n" in shown
    assert "Mean ± 95% interval over seeds and videos." in shown
    with pytest.raises(InputError, match="cannot be over clips"):
        rows("table", name, "--over", "clips")


def test_the_default_is_never_narrower_than_that_over_seeds(rows, store):
    plan = plan_sweep(store, {"method.name": ["p2a"]}, [0, 1])
    finish_all(store, plan, [49.0, 51.0], luck("p2a", 1))
    assert rows("table", store_plan(store, plan))[0]["high"] == pytest.approx(62.706, abs=1e-3)


def test_one_seed_has_an_interval_over_videos_and_none_over_seeds(vcl, store):
    plan = plan_sweep(store, {"method.name": ["p2a"]}, [0])
    finish_all(store, plan, [50.0], luck("p2a", 2))
    name = store_plan(store, plan)
    assert "With one seed, it leaves out the variation between seeds" in vcl("table", name).stdout
    assert "No interval (one seed)" in vcl("table", name, "--over", "seeds").stdout


class Clips:
    """Four classes, each with a training clip and twelve test clips, listed in a CSV file."""

    def __init__(self, store, folder):
        self.store, self.folder = store, folder
        self.paths = {}
        for action in ACTIONS:
            for number in range(13):
                self.paths[action, number] = f"{action}-{number}.avi"
                content = video_bytes("shapes", f"train/{action}/{number:02}.avi")
                (folder / self.paths[action, number]).write_bytes(content)

    def add(self, group=None):
        lines = ["path,label,subset" + ",group" * bool(group)]
        for (action, number), path in self.paths.items():
            subset, source = ("test", group and group(action, number))
            if number == 12:
                subset, source = "train", group and "studio"
            lines.append(",".join(filter(None, [path, action, subset, source])))
        (listed := self.folder / "list.csv").write_text("\n".join(lines))
        options = ["--format", "csv", "--annotations", listed, "--class-split", "0/0/4"]
        options += ["--replace"] * bool(group)
        added = call_vcl("data", "add", "clips", self.folder, *options, "--store", self.store.url)
        assert added.returncode == 0, added.stderr

    def finish(self, plan, run, right):
        """As a worker would. `right` is by class and clip."""
        dataset = open_dataset(self.store, "clips")
        hashes = dict(dataset.videos.select("path", "content_hash").rows())
        columns = {
            "video": [hashes[self.paths[action, at]] for action in ACTIONS for at in range(12)],
            "class": np.repeat(ACTIONS, 12),
            "correct": right.ravel(),
        }
        tables = {"videos": pl.DataFrame(columns).with_columns(after_task=0, task=0)}
        step, groups = plan.steps[run.evaluations[0].id], SourceGroups(dataset)
        measured = PROTOCOLS["class_incremental"].resample(
            EvaluationTables(step, groups, tables.get)
        )
        fields = marker_fields(Resampled(measured, groups.digest))
        metrics = {name: measurement.value for name, measurement in measured.items()}
        finish(self.store, plan, run, metrics, tables, **fields)


def test_intervals_follow_the_present_source_groups(vcl, rows, store, tmp_path):
    (tmp_path / "clips").mkdir()
    clips = Clips(store, tmp_path / "clips")
    clips.add()
    sweep = write_sweep(
        tmp_path, {"variant": INCREMENTAL}, base={"data.name": "clips", "tasks.count": 1}
    )
    plan = Planner(store, Registry()).plan(sweep)
    # By method, class and source: each source's four clips are all right or all wrong.
    by_source = np.array([[[1, 1, 0]] * 4, [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0]]], bool)
    by_source[1, 3, 2] = True
    for run in plan.runs:
        clips.finish(plan, run, by_source[run.cell].repeat(4, axis=1))

    def compared():
        (row,) = rows("compare", sweep, "--baseline", "variant=Means")
        return row

    def margin(gaps):
        error = 100 * (stats.sem(gaps, axis=1) ** 2).sum() ** 0.5 / 4
        return pytest.approx(error * stats.t.ppf(0.975, gaps.size - 4), rel=0.2)

    gaps = 1.0 * by_source[0] - by_source[1]
    before, table = compared(), rows("table", sweep)[0]
    assert (before["high"] - 25, before["verdict"]) == (margin(gaps.repeat(4, axis=1)), "better")

    stored = store_plan(store, plan)
    clips.add(lambda action, number: f"{action}-{number // 4}")
    after = compared()
    assert rows("compare", stored, "--baseline", "variant=Means") == [after]
    assert (after["high"] - 25, after["verdict"]) == (margin(gaps), "within noise")
    assert rows("table", sweep)[0]["low"] < table["low"] - 15
    assert {row["status"] for row in rows("results", sweep)} == {"done"}

    clips.add(lambda action, number: f"person-{number // 4}")
    few = compared()
    assert (few["difference"], few["low"], few["p_value"]) == (pytest.approx(25), None, None)
    assert (few["verdict"], few["no_interval"]) == ("not tested", "too few source groups")
    assert rows("table", sweep)[0]["low"] is None
    for format in ("terminal", "markdown", "latex", "csv"):
        assert "too few source groups" in vcl("table", sweep, "--format", format).stdout

    name = store_plan(store, plan)
    store.files.write("datasets/clips/1.json", b"damaged")
    store.files.write("datasets/clips/3.json", b"damaged")
    row = rows("table", name)[0]
    assert (row["n"], row["low"], row["no_interval"]) == (3, None, "unknown source groups")


def test_a_perfect_score_has_an_interval_and_none_passes_100(vcl, rows, store):
    plan = plan_sweep(store, {"variant": INCREMENTAL}, base={"tasks.count": 2})
    for run in plan.runs:
        last = [True] * 24 + [run.cell == 0 or run.seed > 0]
        finish(store, plan, run, *videos([[[True] * 25], [[True] * 25, last]]), **NOT_RESAMPLED)
    name = store_plan(store, plan)
    perfect, nearly = rows("table", name, "--metric", "accuracy")
    exact = stats.binomtest(49, 49).proportion_ci()  # Fifty sources, and two classes.
    assert (perfect["low"], perfect["high"]) == pytest.approx((100 * exact.low, 100))
    assert 85 < nearly["low"] < nearly["mean"] < nearly["high"] == 100
    assert rows("table", name, "--metric", "accuracy", "--over", "seeds")[1]["high"] == 100
    assert re.search(r"100\.00\* \+0\.00/-7\.25", vcl("table", name).stdout)
    (same,) = rows("compare", name, "--baseline", "variant=Means", "--metric", "forgetting")
    assert same["low"] < same["difference"] == 0 < same["high"]


def test_a_gain_is_paired_as_in_compare(rows, store):
    plan = plan_sweep(store, {"variant": VARIANTS}, table={"baseline": {"variant": "Frozen"}})
    finish_all(store, plan, [58.0, 60.0, 74.0], variant="P2A")
    finish_all(store, plan, [60.0, 62.0], variant="Frozen")
    name = store_plan(store, plan)
    (compared,) = rows("compare", name, "--baseline", "variant=Frozen")
    assert rows("table", name)[0]["gain"] == compared["difference"] == -2


@pytest.mark.parametrize(
    ("base", "note"),
    [
        ({"method.name": "nearest_mean"}, "accuracy is a mean over tasks, and not over videos"),
        ({"method.name": "p2a", **CROSS_DATASET}, "accuracy is a mean over data sets, and not"),
        ({"method.name": "p2a"}, None),
    ],
)
def test_the_table_says_what_accuracy_is_a_mean_over(vcl, store, base, note):
    shown = vcl("table", store_plan(store, plan_sweep(store, {}, base=base))).stdout
    assert note in shown if note else "a mean over" not in shown


@pytest.mark.parametrize("base", [{"tasks.count": 2}, CROSS_DATASET], ids=["tasks", "data sets"])
def test_the_plot_of_tasks_ends_with_the_tables_interval(rows, store, base):
    method = "p2a" if "protocol" in base else "costep"
    plan = plan_sweep(store, {"method.name": [method]}, [0], base)
    fill(store, plan, np.random.default_rng(0), **NOT_RESAMPLED)
    row = rows("table", store_plan(store, plan))[0]
    bar = draw(SweepResults(plan, store), "tasks").axes[0].collections[-1].get_segments()[-1]
    assert bar[:, 1] == pytest.approx([row["low"], row["high"]])


def test_outcomes_that_do_not_add_up_to_the_result_are_named(vcl, store):
    plan = plan_sweep(store, {"method.name": ["prototype"]}, seeds=[0])
    finish(store, plan, plan.runs[0], 10.0, episodes([3, 4, 5])[1], **NOT_RESAMPLED)
    with pytest.raises(
        InputError, match=r"episodes.parquet gives accuracy 80, but its marker has 10"
    ):
        vcl("table", store_plan(store, plan))
