"""Working copies that could be misread are read rightly, or refused with the option to use."""

import pytest

from tests.data.datasets import add_list, read_numbers, touch
from tests.data.numbered_videos import numbered_frames, write_frames
from vcl.data.importers.plan import plan_import
from vcl.data.segments import Segment, frames_in
from vcl.errors import InputError


@pytest.fixture
def plan(store, tmp_path):
    """`files` are text files under the root, which are its lists unless named `names.*`."""

    def plan(paths, files=None, format=None):
        files, root = files or {}, tmp_path / "v"
        touch(root, [*paths, *files])
        for name in [*paths, *files]:
            (root / name).write_text(files.get(name, "x"))
        names = next((str(root / it) for it in files if it.startswith("names.")), None)
        lists = [str(root / it) for it in files if not it.startswith("names.")]
        format = format or ("csv" if lists else "folders")
        options = {"format": format, "annotations": lists, "class_names": names}
        return plan_import(store, "mine", str(root), **options)

    return plan


def column(plan, name):
    return [getattr(entry, name) for entry in plan.matches.entries]


def lists_named(names):
    return {name: f"path,label\n{n}.mp4,a" for n, name in enumerate(names.split())}


@pytest.mark.parametrize(
    "names",
    [
        "trainset.txt valset.txt testset.txt",
        "trainsplit1.csv k_valdata.csv testvideos.csv",
        "train/metadata.csv val_256/metadata.csv test_videos/metadata.csv",
        "k400_train/metadata.csv k400_val/metadata.csv k400_test/metadata.csv",
    ],
)
def test_lists_know_the_subset_names_that_folders_do(plan, names):
    found = plan(["0.mp4", "1.mp4", "2.mp4"], lists_named(names))
    assert column(found, "subset") == ["train", "val", "test"]


def test_one_metadata_file_knows_them_too(plan):
    paths = ["riding_train/0.mp4", "driving_test/1.mp4", "val_256/2.mp4"]
    found = plan(paths, {"metadata.csv": "path,label\n" + ",a\n".join([*paths, ""])})
    assert column(found, "subset") == ["train", "train", "val"]


@pytest.mark.parametrize(
    "names",
    ["train.csv holdout.csv", "train/metadata.csv dev/metadata.csv", "trainA.csv testA.csv"],
)
def test_a_list_of_unknown_subset_among_others_is_refused(plan, names):
    with pytest.raises(InputError, match="give it a column subset"):
        plan(["0.mp4", "1.mp4"], lists_named(names))


def test_lists_with_no_subsets_are_all_train(plan):
    found = plan(["0.mp4", "1.mp4"], lists_named("driving_test/day1.csv driving_test/latest.csv"))
    assert column(found, "subset") == ["train", "train"]


@pytest.mark.parametrize("flow", ["flow_x/", "u/", "flow/x/", "motion/flow_x_"])
def test_folders_of_optical_flow_are_left_out(plan, flow):
    videos = ["flow/v1", "lava_flow/v1"]
    found = plan([f"{it}/{kind}1.jpg" for it in videos for kind in ("rgb/flower_", flow)])
    assert list(found.matches.found) == [f"{it}/rgb" for it in videos]
    assert "Folders of optical flow left out: 2" in found.notes[-1]


def test_optical_flow_alone_is_read(plan):
    assert list(plan(["a/1/flow_x_1.jpg", "b/1/flow_x_1.jpg"]).matches.found) == ["a/1", "b/1"]


@pytest.mark.parametrize("header", ["startSec,endSec", "tstart,tend", "from,to", "from_s,to_s"])
def test_other_headers_of_times(plan, header):
    found = plan(["a.mp4"], {"l.csv": f"path,label,{header}\na.mp4,a,1,2\na.mp4,a,3,4"})
    assert column(found, "segment") == [Segment(1, 2), Segment(3, 4)]


def test_a_path_with_other_numbers_is_no_repeated_line(plan):
    rows = "\na.mp4,a,1,2,web,me\na.mp4,a,3,4,web,me"
    with pytest.raises(InputError, match=r":3: .* another t0 and t1.* start and end"):
        plan(["a.mp4"], {"l.csv": "path,label,t0,t1,from,to" + rows})
    found = plan(["a.mp4"], {"l.csv": "path,label,id,score,from,to" + rows})
    assert column(found, "segment") == [None]
    assert found.notes == [
        "Videos listed again with other numbers, read once: 1, "
        "such as a.mp4, in the column 'score'."
    ]


@pytest.mark.parametrize(
    ("videos", "gif"),
    [
        ("a/1.mp4 b/1.mp4", "assets/demo.gif"),
        ("a/1.mp4 b/1.mp4", "a/demo.gif"),
        ("test/a/1.mp4 train/a/1.mp4", "assets/demo.gif"),
        ("a/1 b/1", "a/1/preview.gif"),
        ("a/1 b/1", "assets/demo.gif"),
    ],
)
def test_a_stray_gif_changes_no_import(plan, videos, gif):
    paths = [it if "." in it else f"{it}/{n}.jpg" for it in videos.split() for n in (1, 2)]
    found = plan([*paths, gif])
    assert list(found.matches.found) == videos.split()
    assert f"GIFs left out, which a csv list can name: 1, such as {gif}." in found.notes


def test_a_class_of_gifs_is_named_when_left_out(plan):
    assert "pour, which holds only the likes of 1.gif" in plan(["a/1.mp4", "pour/1.gif"]).notes[0]


def test_gifs_with_thumbnails_are_videos(plan):
    assert list(plan(["a/1.gif", "a/1.jpg", "b/1.gif"]).matches.found) == ["a/1.gif", "b/1.gif"]


def test_subsampled_frames_need_to_be_told_what_fps_counts(store, tmp_path):
    root = write_frames(tmp_path / "v/a", numbered_frames(24), numbers=range(0, 120, 5)).parent
    text = "path,label,start,end,fps,fps_counts\na,fold,2,3,"
    with pytest.raises(InputError, match=r"in steps of 5.* fps_counts"):
        add_list(store, root, f"{text}30,")
    for rate in ("30,numbers", "6,images"):
        assert read_numbers(add_list(store, root, text + rate), 6) == [list(range(12, 18))]


@pytest.mark.parametrize(
    ("start", "end", "frames"),
    [(0.4, 6.4, None), (100, 105.3, None), (3, 8.3, None), (0.4, 6, range(4, 60))],
)
def test_clips_that_keep_their_source_s_times_are_whole(start, end, frames):
    assert frames_in(Segment(start, end), [n / 10 for n in range(61)], alone=True) == frames


@pytest.mark.parametrize("times", ["1,5", "100,101"])
def test_a_list_of_cut_clips_loses_none_unnoticed(store, tmp_path, times):
    for name in "ab":
        write_frames(tmp_path / "v" / name, numbered_frames(6))
    with pytest.raises(InputError, match=r"a is already cut.* remove the columns start and end"):
        add_list(store, tmp_path / "v", f"path,label,start,end,fps\na,x,50,56,1\nb,x,{times},1")


@pytest.mark.parametrize(
    "paths",
    [
        "set/m/1 spike/m/1",
        "set/m/1 spike/1",
        "data/m/1 spike/m/1",
        "test/set/m/1 train/a/1 train/b/1",
    ],
)
def test_classes_named_like_storage_may_have_subfolders(plan, paths):
    labels = [it.removeprefix("test/").removeprefix("train/").split("/")[0] for it in paths.split()]
    assert column(plan([f"{it}.mp4" for it in paths.split()]), "label") == labels


@pytest.mark.parametrize(
    ("labels", "name", "text"),
    [
        ("A001 A002", "names.txt", "drink\neat"),
        ("A001 A002", "names.txt", "A2. eat\nA1. drink"),
        ("A001 A002", "names.csv", "id,name\nA001,drink\nA002,eat"),
        ("class_0 class_1", "names.txt", "0 drink\n1 eat"),
        ("A1 B1", "names.json", '{"A1": "drink", "B1": "eat"}'),
    ],
)
def test_numbers_with_a_prefix_take_names(plan, labels, name, text):
    paths = [f"{label}/{label}.mp4" for label in labels.split()]
    assert column(plan(paths, {name: text}), "label") == ["drink", "eat"]
    listed = plan(paths, {name: text, "train.txt": "\n".join(paths)}, "few-shot-lists")
    assert column(listed, "label") == ["drink", "eat"]
