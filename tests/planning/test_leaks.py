"""Experiments that cannot mean what they say are refused before anything runs."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import vcl
from tests.cells import write_four_shapes
from tests.command import call_vcl, write_sweep
from tests.data.datasets import add_list, grid, stored
from tests.report.sweeps import finish_step
from vcl.data.leaks import find_copies, find_leaks
from vcl.driver.planner import Planner
from vcl.methods.registry import Registry
from vcl.planning.stored import store_plan

MINE = {"data.name": "mine", "backbone.name": "tiny", "data.frames": 2}
MEANS = MINE | {"method.name": "nearest_mean", "tasks.count": 2}
EPISODES = MINE | {"method.name": "clip_fsar", "train.ways": 2, "train.queries": 1}
CLEAN = [*grid("abcd", 4), *grid("abcd", 2, "test")]
COPY, SIBLING = ("copy", "a", "test", None, "a/train0.mp4"), ("sibling", "a", "test", "a-train0")
CLASS_SPLIT = {"train": ["a", "b"], "test": ["c", "d"]}


@pytest.fixture(autouse=True)
def in_the_store(store, tmp_path, monkeypatch, without_ray):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VCL_STORE", store.url)


@pytest.mark.parametrize(("video", "tie"), [(COPY, "identical to"), (SIBLING, "share a source")])
def test_a_leak_is_refused_unless_it_is_accepted_or_asked_for(store, video, tie):
    stored(store, "mine", [*CLEAN, video])
    for command in ("plan", "run", "table"):
        refused = call_vcl(command, write_sweep(Path("s.yaml"), MEANS))
        assert refused.returncode == 2
        assert all(text in refused.stderr for text in (tie, video[0], "data.accept_leaks"))
    assert vcl.plan({"base": MEANS}, "data.accept_leaks=true")["cells"] == 1
    assert vcl.plan({"base": MEANS}, "eval.split=train")["cells"] == 1


def test_accepting_enters_no_id(store):
    stored(store, "mine", CLEAN)
    sweep = {"base": MEANS | {"method.name": "costep"}}
    assert vcl.results(sweep).equals(vcl.results(sweep, "data.accept_leaks=true"))


def test_a_search_is_refused_for_its_winners_test_before_any_trial(store):
    stored(store, "mine", [*CLEAN, *grid("abcd", 2, "val"), COPY])
    search = {"space": {"train.lr": {"choice": [0.1, 0.2]}}, "trials": 2}
    with pytest.raises(vcl.InputError, match="identical to"):
        vcl.plan({"base": MEANS | {"method.name": "finetune"}, "search": search})


def test_a_benchmarks_own_split_is_accepted_and_stated(store):
    stored(store, "ucf101", [*CLEAN, SIBLING], format="folders")
    with pytest.raises(vcl.InputError, match="share a source"):
        vcl.plan({"base": MEANS | {"data.name": "ucf101"}})
    stored(store, "ucf101-vclimb", [*CLEAN, SIBLING], format="vclimb")
    table = vcl.table({"base": MEANS | {"data.name": "ucf101-vclimb"}})
    assert "11.1% of the test videos (1) share a source" in table["leak"][0]


def test_few_shot_classes_may_share_people_but_no_file(store):
    stored(store, "mine", [*CLEAN, ("same", "c", "train", "a-train0")], class_split=CLASS_SPLIT)
    assert "leak" not in vcl.table({"base": EPISODES}).columns
    copy = ("copy", "c", "train", None, "a/train0.mp4")
    stored(store, "mine", [*CLEAN, copy], class_split=CLASS_SPLIT)
    with pytest.raises(vcl.InputError, match="identical to train-class videos, such as copy"):
        vcl.plan({"base": EPISODES})
    untrained = MINE | {"method.name": "prototype", "eval.ways": 2}
    assert vcl.plan({"base": untrained})["cells"] == 1


def test_segments_are_tied_to_their_file_and_to_others_of_the_same_frames(store, tmp_path):
    videos = write_four_shapes(tmp_path / "videos") / "train"
    rows = ["a,0.1,0.9,train", "a,0.101,0.901,test", "a,,,test"]
    listed = "".join(f"bar_swinging/00.avi,{row}\n" for row in rows)
    dataset = add_list(store, videos, f"path,label,start,end,subset\n{listed}")
    leaks = [(leak.kind, leak.videos) for leak in find_leaks(dataset)]
    assert leaks == [("identical files", 1), ("source groups", 1)]
    assert len(find_copies(dataset)) == 1


def test_copies_are_found_across_data_sets(store):
    stored(store, "mine", CLEAN, class_split=CLASS_SPLIT)
    stored(store, "other", CLEAN, class_split={"train": ["c", "d"], "test": ["a", "b"]})
    chain = {"protocol": "cross_dataset", "tasks.sequence": ["mine"], "tasks.held_out": ["other"]}
    with pytest.raises(vcl.InputError, match=r"In other, 100.0% .* train-class videos of mine"):
        vcl.plan({"base": EPISODES | chain | {"data.name": None}})


def test_an_accepted_leak_is_stated_in_every_format(tmp_path):
    videos = write_four_shapes(tmp_path / "videos")
    shutil.copy(videos / "train/bar_swinging/00.avi", videos / "test/bar_swinging/copy.avi")
    vcl.add_data("mine", videos)
    base = MEANS | {"data.accept_leaks": True}
    sweep = write_sweep(Path("s.yaml"), base, grid={"data.frames": [1, 2]})
    said = "videos (1) are identical to train videos"

    assert said in vcl.run(sweep)["leak"][0]
    for format in ("terminal", "markdown", "latex", "csv", "json"):
        assert said in call_vcl("table", sweep, "--format", format).stdout
        compared = call_vcl("compare", sweep, "--baseline=data.frames=1", "--format", format)
        assert said in compared.stdout
    vcl.table(sweep, out="table.parquet")
    vcl.write_report(sweep, out="report.html")
    assert said in pl.read_parquet("table.parquet")["leak"][0]
    assert said in Path("report.html").read_text()
    assert said in vcl.plot(sweep).get_label()
    assert said in vcl.results()["leak"][0]


def test_groups_added_later_show_a_stored_sweeps_leak_and_stop_it(store):
    stored(store, "mine", [*CLEAN, (*SIBLING[:3], None)])
    name = store_plan(store, Planner(store, Registry()).plan(str(write_sweep(Path("s"), MEANS))))
    stored(store, "mine", [*CLEAN, SIBLING])
    assert "share a source" in vcl.table(name)["leak"][0]
    with pytest.raises(vcl.InputError, match="share a source"):
        vcl.run(name)


def test_a_query_never_meets_its_own_copy(store, tmp_path):
    videos = write_four_shapes(tmp_path / "videos") / "train"
    for video in list(videos.rglob("*.avi")):
        shutil.copy(video, video.with_stem(f"{video.stem} copy"))
    vcl.add_data("mine", videos, class_split="0/0/4")
    sweep = write_sweep(Path("s.yaml"), MINE | {"method.name": "prototype", "eval.ways": 4})
    plan = Planner(store, Registry()).plan(str(sweep))
    finish_step(store, plan, step_id := plan.runs[0].step_ids[0], {"accuracy": 100.0})
    assert "its own copy" in vcl.status(sweep)["cause"][0]

    vcl.run(sweep)

    marker = max(Path(store.url).glob(f"done/{step_id}*"))
    attempt = json.loads(marker.read_text())["attempt"]
    (scored,) = Path(store.url).rglob(f"{attempt}/videos.parquet")
    assert pl.read_parquet(scored)["video"].is_unique().sum() == 20
    assert "20 videos are copies" in call_vcl("data", "show", "mine").stdout
    with pytest.raises(vcl.InputError, match="has 5 videos, not counting copies"):
        vcl.plan(sweep, "eval.shots=5")


@pytest.mark.parametrize(
    ("masked", "fix"),
    [
        ({"method.name": "costep"}, "method.mask_logits=false"),
        ({"method.name": "l2p", "method.memory_per_class": 0}, "method.memory_per_class=1"),
        ({"method.name": "coda_prompt", "method.memory_per_class": 0}, "method.memory_per_class=1"),
    ],
)
def test_a_masked_loss_on_tasks_of_one_class_is_refused(store, masked, fix):
    stored(store, "mine", [*grid("abcdefghijkl", 2), *grid("abcdefghijkl", 1, "test")])
    with pytest.raises(vcl.InputError, match="9 of the 10 tasks of mine have one class"):
        vcl.plan({"base": MINE | masked})
    for change in (fix, "tasks.count=6"):
        assert vcl.plan({"base": MINE | masked}, change)["cells"] == 1


@pytest.mark.parametrize("method", ["clip_fsar", "zero_shot", "tip_adapter", "pivot"])
def test_a_method_that_reads_names_is_refused_on_numbers(store, method):
    classes = [str(number) for number in range(10)]
    videos = [*grid(classes, 6), *grid(classes, 1, "test")]
    stored(store, "mine", videos, class_split={"train": classes[:5], "test": classes[5:]})
    with pytest.raises(vcl.InputError, match="are numbers"):
        vcl.plan({"base": MINE | {"method.name": method}})
