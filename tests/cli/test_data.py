import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from tests.data.datasets import grid, stored, write_videos
from tests.data.numbered_videos import numbered_frames, write_frames
from vcl.api.data import add_data
from vcl.cli.data import app
from vcl.data.catalog import open_dataset
from vcl.errors import InputError, StorageError
from vcl.store.files import Files
from vcl.tune.remote_probe import probe_on_cluster


@pytest.fixture
def data(store, monkeypatch):
    monkeypatch.setenv("VCL_STORE", store.url)
    return lambda *args: CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def root(tmp_path):
    root = write_videos(tmp_path / "videos", ["fencing/1.avi", "[red]/1.avi", "zumba/1.avi"])
    Files(root).write("zumba/empty.avi", b"")
    return root


def test_add_then_show(data, root):
    added = data("add", "mine", root, "--class-split", "1/0/2")
    assert "Videos    3 (3 train)" in added.stdout
    assert "zumba/empty.avi: " in added.stdout
    assert "4/4" in added.stderr
    shown = json.loads(data("show", "mine", "--json").stdout)
    assert (shown["videos"], shown["classes"], shown["subsets"]) == (3, 3, {"train": 3})
    assert shown["class_split"] == {"train": ["[red]"], "val": [], "test": ["fencing", "zumba"]}
    assert [sorted(item) for item in shown["excluded"]] == [["path", "reason"]]
    assert shown["shared_classes"] == {"ucf101": ["fencing"]}
    assert "test classes that ucf101 trains on: fencing" in data("show", "mine").stdout


def test_replace_says_what_changed_and_the_old_version_stays(data, root):
    data("add", "mine", root)
    write_videos(root, ["zumba/2.avi"])
    assert "Videos added: 1, such as zumba/2.avi" in data("add", "mine", root, "--replace").stdout
    counts = [json.loads(data("show", n, "--json").stdout)["videos"] for n in ("mine@1", "mine")]
    assert counts == [3, 4]


def test_class_names_become_the_prompts(data, tmp_path):
    root = write_videos(tmp_path / "videos", ["1/a.avi", "2/b.avi"])
    assert "The class names are numbers" in data("add", "mine", root).stderr
    (tmp_path / "classInd.txt").write_text("1 ApplyEyeMakeup\n2 Archery\n")
    added = data("add", "mine", root, "--replace", "--class-names", tmp_path / "classInd.txt")
    assert 'ApplyEyeMakeup: "apply eye makeup"' in added.stdout
    assert "numbers" not in added.stderr


EPIC = """\
narration_id,video_id,start_timestamp,stop_timestamp,start_frame,verb,verb_class,all_nouns
P01_01_0,P01_01,00:00:00.00,00:00:00.20,0,grab,0,"['lid', 'bin']"
P01_01_1,P01_01,00:00:00.20,00:00:00.30,2,put-down,1,['lid']
"""


@pytest.fixture
def kitchens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_videos(tmp_path / "epic", ["P01/videos/P01_01.MP4"])
    Path("EPIC_100_validation.csv").write_text(EPIC)
    Path("verbs.csv").write_text("id,verb,category\n0,take,retrieve\n1,put,leave\n")
    return "epic", "--annotations", "EPIC_100_validation.csv"


def test_columns_are_all_that_epic_kitchens_needs(data, store, kitchens):
    data("add", "mine", *kitchens, "--columns", "path=video_id,label=verb")
    rows = open_dataset(store, "mine").videos.select("class", "subset", "first_frame", "frames")
    assert rows.rows() == [("grab", "val", 0, 2), ("put-down", "val", 2, 1)]


def test_the_function_returns_what_show_prints(data, store, kitchens):
    summary = add_data(
        "mine",
        Path("epic"),
        annotations=Path("EPIC_100_validation.csv"),
        columns={"path": "video_id", "label": "verb_class", "class_name": "verb"},
        class_names=Path("verbs.csv"),
        store=store.url,
    )
    assert summary["texts"] == {"put": "put", "take": "take"}
    assert summary == json.loads(data("show", "mine", "--json").stdout)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "columns narration_id, .* --columns path=HEADER,label=HEADER"),
        (["--columns", "path=video_id,label=noun"], "all_nouns, but not noun"),
        (["--columns", "paht=video_id"], "Did you mean path"),
        (["--columns", "video_id"], "as in path=video_id,label=verb"),
        (["--columns", "path=video_id", "--format", "ssv2"], "is for the format csv"),
        (["--time-limit", "0"], "Use 1 to 86,400 seconds"),
    ],
)
def test_mistaken_options(data, kitchens, options, message):
    with pytest.raises(InputError, match=message):
        data("add", "mine", *kitchens, *options)


def test_control_characters_of_an_earlier_import_do_not_reach_the_terminal(data, store):
    name = "fo\x1b[2J\x9bld"
    stored(store, "mine", grid([name], 1))
    shown, as_json = data("show", "mine").stdout, data("show", "mine", "--json").stdout
    assert (shown + as_json).replace("\n", "").isprintable()
    assert list(json.loads(as_json)["texts"]) == [name]


def test_list_and_show_know_benchmarks_that_are_not_added(data, store):
    stored(store, "mine", grid("ab", 1))
    lines = [" ".join(line.split()) for line in data("list").stdout.splitlines()]
    assert {"mine@1 2 classes /videos", "ssv2 174 classes not added"} <= set(lines)
    shown = data("show", "ucf101-vclimb").stdout
    assert "vcl data add ucf101-vclimb ROOT --format vclimb" in shown
    assert "docs/benchmarks.md" in shown
    assert "11 + 9×10" in shown


def test_frames_as_an_array_and_as_a_picture(data, root, tmp_path):
    for out in ("f.npy", "new/f.png"):
        data("frames", f"{root}/[red]/1.avi", "--frames", 8, "--out", tmp_path / out)
    clip = np.load(tmp_path / "f.npy")
    assert (clip.shape, clip.dtype) == ((8, 32, 32, 3), np.uint8)
    assert (clip[0::2] == clip[1::2]).all(), "each of the 4 frames comes twice"
    picture = (imread(tmp_path / "new/f.png")[..., :3] * 255).round()
    assert (picture == np.hstack(list(clip))).all()


@pytest.mark.parametrize(
    ("video", "options", "message"),
    [
        ("1.avi", ["--out", "f.gif"], r"ends in \.png or \.npy"),
        ("1.avi", ["--out", "f.npy", "--frames", 0], "Use 1 to 256"),
        ("1.avi", ["--out", "1.avi/f.npy"], "Cannot write"),
        ("empty.avi", ["--out", "f.npy"], r"Cannot read the video empty\.avi"),
    ],
)
def test_frames_mistakes(data, root, monkeypatch, video, options, message):
    monkeypatch.chdir(f"{root}/zumba")
    with pytest.raises(InputError, match=message):
        data("frames", video, *options)


def test_an_import_on_a_cluster_equals_a_local_one(data, store, root, ray_address):
    paths = [f"zumba/{n}.avi" for n in range(40)]
    write_frames(Path(write_videos(root, paths), "frames"), numbered_frames(3))
    rows = [*(f"{path},a,," for path in paths), "frames,a,,", "fencing/1.avi,b,0.1,0.3"]
    Files(root).write(
        "l.csv", "\n".join(["path,label,start,end", "zumba/empty.avi,a,,", *rows]).encode()
    )
    options = "--format", "csv", "--annotations", f"{root}/l.csv"
    data("add", "here", root, *options)
    data("add", "there", root, *options, "--address", ray_address)
    here, there = open_dataset(store, "here"), open_dataset(store, "there")
    assert len(there.videos) == 42
    assert there.videos.equals(here.videos)
    assert there.manifest.excluded == here.manifest.excluded


def test_workers_that_cannot_reach_the_root_exclude_nothing(tmp_path, ray_address):
    chunks = probe_on_cluster(f"{tmp_path}/gone", ["a.avi"], address=ray_address, time_limit=60)
    with pytest.raises(StorageError, match=r"^A worker .* Cannot find .*/gone"):
        next(chunks)
