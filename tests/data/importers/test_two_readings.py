"""Working copies that could be misread are read rightly, or refused with the option to use."""

import re

import pytest

from tests.data.datasets import add_list, read_numbers, touch
from tests.data.numbered_videos import numbered_frames, write_frames, write_video
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.importers.plan import plan_import
from vcl.data.segments import Segment, frames_in
from vcl.errors import InputError


@pytest.fixture
def plan(store, tmp_path):
    """`files` are text files under the root, which are its lists unless named `names.*`."""

    def plan(paths, files=None, format=None, **options):
        files, root = files or {}, tmp_path / "v"
        touch(root, [*paths, *files])
        for name in [*paths, *files]:
            (root / name).write_text(files.get(name, "x"))
        names = next((str(root / it) for it in files if it.startswith("names.")), None)
        lists = [str(root / it) for it in files if not it.startswith("names.")]
        options |= {"format": format, "annotations": lists, "class_names": names}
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


@pytest.mark.parametrize("flow", ["flow_x/", "u/", "flow/x/", "motion/flow_x_", "depth/"])
def test_folders_of_optical_flow_are_left_out(plan, flow):
    videos = ["flow/v1", "lava_flow/v1"]
    found = plan([f"{it}/{kind}1.jpg" for it in videos for kind in ("rgb/flower_", flow)])
    assert list(found.matches.found) == [f"{it}/rgb" for it in videos]
    assert "streams left out: 2" in found.notes[-1]


CLIP = "v_Archery_g08_c01"


@pytest.mark.parametrize("files", [{}, {"trainlist01.txt": f"Archery/{CLIP}.avi"}])
@pytest.mark.parametrize(
    ("frames", "others"),
    [
        ("rgb/{}/1.jpg", "flow/u/{0}/1.jpg flow/v/{0}/1.jpg"),
        ("jpegs_256/{}/1.jpg", "tvl1_flow/u/{0}/1.jpg tvl1_flow/v/{0}/1.jpg"),
        ("ucf/{}/1.jpg", "a/OpticalFlow/x/{0}/1.jpg a/OpticalFlow/y/{0}/1.jpg"),
        ("ucf_frames/{}/1.jpg", "ucf_flow/Archery/{0}/1.jpg depth/{0}/1.jpg"),
        ("rgb/{}/1.jpg", "flow/{}.avi"),
        ("{}.avi", "{}_flow.avi"),
    ],
)
def test_flow_is_not_taken_for_frames(plan, files, frames, others):
    found = plan(f"{frames.format(CLIP)} {others.format(CLIP)}".split(), files, "ucf101")
    assert list(found.matches.found) == [frames.format(CLIP).removesuffix("/1.jpg")]


@pytest.mark.parametrize("files", [{}, {"trainlist01.txt": f"Archery/{CLIP}.avi"}])
def test_a_clip_in_two_trees_is_refused(plan, files):
    with pytest.raises(InputError, match=rf"farneback/{CLIP} and ucf/{CLIP} .* Use a ROOT"):
        plan([f"farneback/{CLIP}/1.jpg", f"ucf/{CLIP}/1.jpg"], files, "ucf101")


def test_flow_is_read_only_from_a_list_that_names_nothing_else(plan):
    paths = ["a/1/flow_x_1.jpg", "b/1/flow_x_1.jpg"]
    with pytest.raises(InputError, match="holds only optical flow"):
        plan(paths)
    assert list(plan(paths, {"l.csv": "a/1,x\nb/1,y"}).matches.found) == ["a/1", "b/1"]
    with pytest.raises(InputError, match="a/1 is optical flow, but other listed videos are not"):
        plan(["c/1/img_1.jpg"], {"l.csv": "a/1,x\nc/1,y"})


def test_classes_and_videos_may_be_named_flow(plan):
    paths = [
        "flow/1.mp4",
        "lava/flow.mp4",
        "lava/video1.mp4",
        "lava_flow/1.mp4",
        "u/1.mp4",
        "v/1.mp4",
    ]
    assert list(plan(paths).matches.found) == paths


@pytest.mark.parametrize("header", ["startSec,endSec", "tstart,tend", "from,to", "from_s,to_s"])
def test_other_headers_of_times(plan, header):
    found = plan(["a.mp4"], {"l.csv": f"path,label,{header}\na.mp4,a,1,2\na.mp4,a,3,4"})
    assert column(found, "segment") == [Segment(1, 2), Segment(3, 4)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("segment", '"[1.0, 3.0]"'),
        ("where", '"[[1, 3], [20, 22]]"'),
        ("when", "0:01-0:03"),
        ("part", "1.5s to 3s"),
        ("frames", "10-50"),
        ("result", '"[{""label"": ""a"", ""start"": 1, ""end"": 3}]"'),
        ("StartTime(ms),EndTime(ms)", "1000,3000"),
        ("in,out", "0:00:01,0:00:03"),
        ("t0,t1", "1,3"),
        ("von,bis", '"1,5","3,5"'),
        ("onset,length", "4,2"),
        ("timestamp", "902"),
    ],
)
def test_times_under_other_headers_are_not_dropped(plan, header, cells):
    files = {"l.csv": f"path,label,{header}\na.mp4,a,{cells}"}
    with pytest.raises(InputError, match=re.escape(f"by {header.replace(',', ' and ')}, but")):
        plan(["a.mp4"], files)
    assert column(plan(["a.mp4"], files, columns={"start": ""}), "segment") == [None]


def test_columns_that_describe_a_whole_video_are_no_times(plan):
    header = "id,path,label,height,width,fps,num_frames,duration,recorded,note,from,to,blur"
    row = "1,a.mp4,a,240,320,25,250,0:00:10,2024-01-02 14:03:22,2 or 3 people,web,me,3.5"
    assert column(plan(["a.mp4"], {"l.csv": f"{header}\n{row}"}), "segment") == [None]


def test_a_path_with_other_numbers_is_no_repeated_line(plan):
    rows = "\na.mp4,a,1,at 4\na.mp4,a,2,at 9"
    with pytest.raises(InputError, match="parts of videos by note"):
        plan(["a.mp4"], {"l.csv": "path,label,id,note" + rows})


def test_chosen_times_must_be_seconds(plan):
    files = {"l.csv": "path,label,In,Out,StartTime(ms)\na.mp4,a,1,3,2"}
    found = plan(["a.mp4"], files, columns={"start": "in", "end": "Out"})
    assert column(found, "segment") == [Segment(1, 3)]
    with pytest.raises(InputError, match=re.escape("StartTime(ms) is not in seconds")):
        plan(["a.mp4"], files, columns={"start": "StartTime(ms)", "end": "Out"})


def labelled(plan, labels):
    rows = "".join(f"\n{n}.mp4\t{label}" for n, label in enumerate(labels))
    return plan([f"{n}.mp4" for n in range(len(labels))], {"l.tsv": f"path\tlabel{rows}"})


@pytest.mark.parametrize(
    "cell",
    [
        *("3,7,12", "3, 7", "3 7", "[3]", "c001 c002", "c001 0.00 0.20", "stir;lift", "stir|lift"),
        *("stir,lift", "fold, stir", "stir, pour", "fold/pour", "fold + pour", "fold and pour"),
        *("fold pour", "['stir', 'lift']", "[stir, lift]", '{"choices": ["Fold", "Pour"]}'),
    ],
)
def test_several_labels_in_a_cell_are_refused(plan, cell):
    with pytest.raises(InputError, match="a video has one label"):
        labelled(plan, [cell, "fold", "pour"])


def test_real_names_are_one_label_each(plan):
    names = [
        *BENCHMARKS["ssv2"].classes,
        *("Up", "Up, then down", "run/jog", "walk, fast", "walk, slow", "[Something] on [it]"),
        *("ice", "cream", "ice cream", "C", "C#", "C++", "A-", "A", "1.5", "15", "-1", "1"),
    ]
    assert column(labelled(plan, names), "label") == names


@pytest.mark.parametrize(
    "twin",
    ["FOLD UP", "fold up.", "ｆｏｌｄ up", "fold-up", "foldup", "fold+up", "fold\u200b up", "07"],
)
def test_twins_do_not_become_two_classes(plan, twin):
    with pytest.raises(InputError, match="both read as"):
        labelled(plan, ["fold up", "7", twin])


@pytest.mark.parametrize("sign", ["\x1b[2J", "\x07", "\x9b", "\u202e", "\uffff"])
def test_control_characters_name_no_class(plan, sign):
    with pytest.raises(InputError, match="holds a control character") as refusal:
        plan([f"fo{sign}ld/1.mp4"])
    assert str(refusal.value).isprintable()


def test_frame_numbers_are_not_taken_for_seconds(store, tmp_path):
    root = write_video(tmp_path / "v/a.mp4", numbered_frames(100)).parent
    with pytest.raises(InputError, match=r"2 of the 4 segments .* Are the times frame numbers"):
        add_list(store, root, "path,label,start,end\na,x,0,1\na,y,2,3\na,x,10,50\na,y,60,90")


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


@pytest.mark.parametrize("content", ["1.gif", "1/1.jpg", "clips.rar"])
def test_a_class_of_another_kind_is_left_out_only_on_request(plan, content):
    with pytest.raises(InputError, match=r"'pour' would be left out.* --allow-missing"):
        plan(["a/1.mp4", f"pour/{content}"])
    assert plan([], allow_missing=True).notes[0] == "Folders that give no class: 1, such as pour."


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
    with pytest.raises(InputError, match=r"a is already cut.* --columns start= "):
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
