"""Lists, class names and folders as other tools leave them. No video is opened."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vcl
from tests.command import write_sweep
from tests.data.datasets import add, grid, match, stored, touch, write_videos
from vcl.data.importers.annotations import AnnotationFile
from vcl.data.importers.bare_lists import read_bare_list
from vcl.data.importers.file_names import stem
from vcl.data.importers.formats import FORMATS
from vcl.data.importers.listing import ListedVideo, Listing, Source
from vcl.data.importers.plan import plan_import
from vcl.data.summary import describe
from vcl.errors import InputError

VIDEOS = ["day 1/a 2.mp4", "b.mp4"]
NUMBERED = "day 1/a 2.mp4 0\nb.mp4 1\n"
NAMED = {"day 1/a 2.mp4": ("fold", "train"), "b.mp4": ("pour water", "train")}


@pytest.fixture
def read(store, tmp_path):
    """Each video's class and subset. `files` are beside the videos, whose folder is `v`."""

    def read(videos, files=None, format="csv", annotations=("lists",), names=None):
        for name, text in (files or {}).items():
            touch(tmp_path, [name])
            (tmp_path / name).write_text(text)
        plan = plan_import(
            store,
            "mine",
            touch(tmp_path / "v", videos),
            format=format,
            annotations=[str(tmp_path / it) for it in annotations if files],
            class_names=names and str(tmp_path / names),
        )
        return {path: entry[1:3] for path, [entry] in plan.matches.found.items()}

    return read


@pytest.mark.parametrize(
    "text",
    [
        NUMBERED,
        "Split 1\n\n# path label\n" + NUMBERED.replace("\n", "  \r\n\r\n"),
        'path label\n"day 1/a 2.mp4" 0\nb.mp4 1',
        "/data/day 1/a 2.mp4::0\n/data/b.mp4::1",
        "day 1/a 2.mp4,0\nb.mp4,1",
        "day 1\\a 2.mp4\t0\nb.mp4\t1",
        "day 1/a 2;0\nb;1",
        "day 1/a 2 0\nb 1",
        "day 1/a 2 40 0\nb 35 1",
        "folder frames label\nday 1/a 2 40 0.0\nb 35 1.0",
        "day 1/a 2.mp4 0.000e+00\nb.mp4 1.000e+00",
        "path,label\nday 1/a 2.mp4,000\nb.mp4,001",
    ],
)
def test_lists_of_paths_and_numbers(read, text):
    files = {"lists/train.csv": text, "n.txt": "fold\npour water\n"}
    assert read(VIDEOS, files, names="n.txt") == NAMED


@pytest.mark.parametrize("name", ["train.csv", "k400_train_list.txt", "train.list"])
def test_lists_are_found_in_a_folder_of_other_files(read, name):
    files = {
        f"lists/{name}": NUMBERED,
        "lists/README.txt": "a 1",
        "lists/n.csv": "fold\npour water",
    }
    assert read(VIDEOS, files, names="lists/n.csv") == NAMED


def test_a_list_with_no_header_may_name_its_classes(read):
    assert read(VIDEOS, {"lists/train.txt": "day 1/a 2.mp4 fold\nb.mp4 pour water"}) == NAMED


WORDS = st.lists(st.text("ab1_é-", min_size=1, max_size=3), min_size=1, max_size=3).map(" ".join)


@given(
    st.dictionaries(WORDS.map("c/{}".format), st.integers(0, 99), min_size=1),
    st.sampled_from(["{}.mp4 {}", "{} {}", "{} 400 {}", "{}\t400\t{}", "{}.avi,{}"]),
)
def test_a_bare_list_reads_what_was_written(tmp_path_factory, labels, form):
    path = tmp_path_factory.mktemp("list") / "list.txt"
    path.write_text("".join(form.format(*row) + "\n" for row in labels.items()))
    table = read_bare_list(AnnotationFile(str(path)), lambda it: f"c/{stem(it)}" in labels)
    rows = zip(table.cells("path"), table.cells("label"), strict=True)
    assert {f"c/{stem(path)}": int(label) for path, label in rows} == labels


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.txt", "fold\npour water"),
        ("n.txt", "My classes\n\nfold\npour water\nstir\n"),
        ("n.csv", "Class name\nfold\n\npour water"),
        ("n.txt", "1 pour water\n0 fold"),
        ("n.txt", "fold 0\npour water 1"),
        ("n.csv", 'id,name,notes\n0,fold,x\n1,"pour water",y'),
        ("n.csv", "label;class\n0;fold\n1;pour water"),
        ("n.csv", 'id,key,instances,category\n0,fold,"[a, b]",shape\n1,pour water,[c],move'),
        ("n.csv", "id,category\n0,fold\n1,pour water"),
        ("n.json", '["fold", "pour water"]'),
        ("n.json", '{"0": "fold", "1": "pour water"}'),
        ("n.json", '{"pour water": "1", "fold": 0}'),
    ],
)
def test_files_of_class_names(read, name, text):
    assert read(VIDEOS, {"lists/l.csv": NUMBERED, name: text}, names=name) == NAMED


def test_names_count_from_1_where_the_labels_must(read):
    files = {"lists/l.csv": NUMBERED.replace("4 1", "4 2").replace("4 0", "4 1")}
    assert read(VIDEOS, files | {"n.txt": "fold\npour water"}, names="n.txt") == NAMED


def test_numbered_folders_take_names_too(read, tmp_path):
    (tmp_path / "n.txt").write_text("fold\npour")
    found = read(["00/a.mp4", "01/b.mp4"], format="folders", names="n.txt")
    assert found == {"00/a.mp4": ("fold", "train"), "01/b.mp4": ("pour", "train")}


@pytest.mark.parametrize("ids", ["7 3", "/m/0a /m/0b"])
@pytest.mark.parametrize("header", ["label,class_name", "class,class_name", "label,Action"])
def test_names_come_from_a_column(read, header, ids):
    text = f"path,{header}\nday 1/a 2.mp4,{{}},fold\nb.mp4,{{}},pour water".format(*ids.split())
    assert read(VIDEOS, {"lists/l.csv": text}) == NAMED


@pytest.mark.parametrize("column", ["category\n{},sport\n{},sport", "text\n{},a man\n{},a dog"])
def test_other_columns_name_no_class(read, column):
    text = "path,label," + column.format("day 1/a 2.mp4,0", "b.mp4,1")
    assert [label for label, _ in read(VIDEOS, {"lists/l.csv": text}).values()] == ["0", "1"]


@pytest.mark.parametrize(
    ("listed", "names", "message"),
    [
        (NUMBERED, "1 fold\n2 pour", "names the classes 1 to 2, but not 0. The labels run from 0"),
        (NUMBERED, "fold", "names the classes 0 to 0, but not 1"),
        (NUMBERED, "# none yet", "it names no class"),
        (NUMBERED, "fold\nfold", "the name 'fold' to two classes"),
        (NUMBERED, "0 fold\n0 pour\n1 stir", ":2: class 0 is both 'fold' and 'pour'"),
        (NUMBERED, "0 fold\npour\n1 stir", ":2: the other lines have a number and a name"),
        ("b.mp4 1", "fold\npour\nstir", "could be numbered from 0 or from 1"),
        ("b.mp4 pour", "fold\npour", "'pour' is no number. Leave out --class-names"),
        ("day 1/a 2.mp4 1", "1 fold\n2 day_1", "another class than their folder"),
        (NUMBERED, "id,verb,category\n0,fold,shape\n1,pour,move", "--columns class_name=HEADER"),
        (NUMBERED, "0, fold, shape\n1, pour, move", ":1: 'fold, shape' has more fields"),
        (NUMBERED, "fold\tshape\npour\tmove", "has more fields than a name"),
        (NUMBERED, "Clabel: 0; set: 21; (FX) leap\nClabel: 1; set: 21; turn", "has more fields"),
        (NUMBERED, "My actions\nfold\npour", "'My actions' may be a header or class 0"),
        (
            "path,label,class_name\nb.mp4,0,fold\nc.mp4,1,",
            None,
            ":3: the class_name of the label 1",
        ),
        ("path,label,action\nb.mp4,0,fold\nc.mp4,1,", None, ":3: the action of the label 1 is"),
        ("path,label,verb\nb,0,fold\nc,1,pour\nd,1,pour", None, "--columns class_name=verb"),
        ("path,label,key,category\nb,0,fold,a\nc,1,pour,b\nd,1,pour,b", None, "key or category"),
        ("b.mp4 0 3", None, ":1: expected `path label` or `folder frames label`"),
        ("b 10 20 0", None, "A video has one label"),
        ("b.mp4 0\nday 1/a 2.mp4", None, ":2: expected `path label`"),
        ("path,label,class_name\nb.mp4,0,fold\nb.mp4,0,pour", None, ":3: the label 0 has the"),
    ],
)
def test_doubtful_lists_and_names_are_refused(read, listed, names, message):
    files = {"lists/l.csv": listed, "n.txt": names or ""}
    with pytest.raises(InputError, match=re.escape(message)):
        read(VIDEOS, files, names=None if names is None else "n.txt")


@pytest.mark.parametrize("classes", [["0", "1"], ["class_0", "class_1"]])
def test_planning_refuses_numbers_as_prompts(store, tmp_path, classes):
    stored(store, "mine", grid(classes, 2), class_split={"train": [], "val": [], "test": classes})
    sweep = write_sweep(tmp_path / "s.yaml", {"data.name": "mine", "eval.ways": 2})
    with pytest.raises(InputError, match="reads class names as text, but those of mine are num"):
        vcl.plan(sweep, "method.name=zero_shot", store=store.url)
    assert vcl.plan(sweep, "method.name=prototype", store=store.url)["cells"] == 1


def test_the_summary_shows_the_first_prompts(store):
    lines = describe(stored(store, "mine", grid(["ApplyEyeMakeup", *"abcdef"], 1))).splitlines()
    assert '  Prompts   ApplyEyeMakeup: "apply eye makeup"' in lines
    assert "            and 2 more (--json lists all)" in lines


HUGGING_FACE = {f"{s}/{n}.mp4": (c, s) for s in ("train", "test") for n, c in enumerate("ab")}


@pytest.mark.parametrize("annotations", [[], ["v"], ["v/train", "v/test"]])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("from_root", [False, True])
def test_a_metadata_file_in_each_subset(read, annotations, suffix, from_root):
    files = {}
    for subset in ("train", "test"):
        rows = [(f"{subset}/" * from_root + f"{n}.mp4", label) for n, label in enumerate("ab")]
        lines = ["file_name,label", *map(",".join, rows)]
        if suffix == "jsonl":
            lines = [json.dumps({"file_name": f, "label": it, "tags": [1]}) for f, it in rows]
        files[f"v/{subset}/metadata.{suffix}"] = "\n".join(lines)
    assert read([*HUGGING_FACE, "0.mp4"], files, annotations=annotations) == HUGGING_FACE


def test_one_metadata_file_for_all_subsets(read):
    rows = "".join(f"{path},{label}\n" for path, (label, _) in HUGGING_FACE.items())
    files = {"v/metadata.csv": f"file_name,label\n{rows}"}
    assert read(HUGGING_FACE, files, annotations=[]) == HUGGING_FACE


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"file_name": "b.mp4"', ":2: this is not valid JSON"),
        (
            '{"file_name": "b.mp4", "text": "a man"}',
            ":2: it has the columns file_name, text, but not label",
        ),
        ('{"file_name": "b.mp4", "label": [1, 2]}', "The label '[1, 2]' reads as a list"),
        ("[]", ":2: expected an object with the keys path and label"),
    ],
)
def test_mistakes_in_json_lines(read, line, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(VIDEOS, {"lists/metadata.jsonl": f"\n{line}"})


def test_ids_and_labels_take_their_subset_from_the_file_s_name(read):
    names = {"hands-train": "train", "hands-validation": "val", "hands-test-answers": "test"}
    files = {f"lists/{name}.csv": f"{n};Folding" for n, name in enumerate(names)}
    expected = {f"{n}.webm": ("Folding", subset) for n, subset in enumerate(names.values())}
    assert read(expected, files, "ssv2") == expected
    assert read(expected, files, "ssv2", list(files)) == expected
    with pytest.raises(InputError, match="does not say if it is train, val or test"):
        read(expected, {"hands.csv": "0;Folding"}, "ssv2", ["hands.csv"])


@pytest.mark.parametrize(
    "text", ['id;label\n"7";"Up, then down"', "Hands;;\n;;\n7;Up,\xa0then down;\n;;\n"]
)
def test_ids_and_labels_as_spreadsheets_save_them(read, text):
    found = read(["7.webm"], {"lists/train.csv": text}, "ssv2")
    assert found == {"7.webm": ("Up, then down", "train")}


def test_a_spoilt_first_id_is_no_title(read):
    with pytest.raises(InputError, match=r"train\.csv:1: expected a line like"):
        read(["7.webm"], {"lists/train.csv": "NaN;Closing a lid\n7;Down"}, "ssv2")


@pytest.mark.parametrize("folder", ["cuts/", "part{}/x/", ""])
@pytest.mark.parametrize("names", ["lists/classes.json", "n.json"])
def test_numbered_few_shot_lists_over_one_folder(read, folder, names):
    files = {
        "lists/train.list": f"train0//{folder}a.mp4\ntrain1//{folder}b.mp4".format(0, 1),
        "lists/test.list": f"test0//{folder}c.mp4".format(0),
        names: '{"train": ["fold", "pour"], "test": ["stir"]}',
    }
    expected = {"a.mp4": ("fold", "train"), "b.mp4": ("pour", "train"), "c.mp4": ("stir", "test")}
    assert read(expected, files, "few-shot-lists", names=names == "n.json" and names) == expected


@pytest.mark.parametrize(
    "layout",
    [
        "{subset}_256/{label}/1.mp4",
        "videos_{subset}/{label}/1.mp4",
        "kinetics400-{subset}/{label}/1.mp4",
        "{subset}/videos/{label}/1.mp4",
        "{subset}/{subset}_256/{label}/1.mp4",
        "{label}/{subset}/1.mp4",
    ],
)
def test_folders_one_level_off_are_read_rightly(read, layout):
    pairs = [(label, subset) for label in ("fold", "riding_train") for subset in ("train", "val")]
    expected = {
        layout.format(label=label, subset=subset): (label, subset) for label, subset in pairs
    }
    assert read(expected, format="folders") == expected


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("train_256/1 val_256/2", "are not in class folders"),
        ("k400_train/1 k400_val/2", "are not in class folders"),
        ("videos/1", "are not in class folders"),
        ("train/videos/1 test/videos/2", "are not in class folders"),
        ("videos/a/1 clips/a/2", "would have the class 'clips'"),
        ("a/1 b/1 videos/1", "would have the class 'videos'"),
        ("a/1 b/1 train_256/1", "would have the class 'train_256'"),
        ("train/videos/a/1 train/b/1", "would have the class 'videos'"),
        ("train/UCF/a/1 test/UCF/a/2", "would have the class 'UCF'"),
        ("part_0/a/1 part_1/a/2", "would have the class 'part_0'"),
        ("train_256/a/1 train_512/a/1", "Both train_256 and train_512"),
        ("train_256/a/1 extra/a/1", "extra/a/1.mp4 is in none of them"),
        ("k400_train/a/1 k400_val/a/1 more/a/1", "could be subsets or classes"),
        ("a/train/1 b/1", "b/1.mp4 is not class/subset/video"),
        ("ucf/train/a/1 hmdb/train/b/1", "is not class/subset/video"),
    ],
)
def test_other_folders_are_refused(read, paths, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read([f"{path}.mp4" for path in paths.split()], format="folders")


def test_classes_may_have_the_names_of_subsets(read):
    words = ["train", "test", "video", "dog"]
    found = read([f"{word}/1.mp4" for word in words], format="folders")
    assert found == {f"{word}/1.mp4": (word, "train") for word in words}


def test_jhmdb_s_names_match_the_official_lists(samples):
    listing = FORMATS["hmdb51"](Source(annotations=[str(samples / "annotations/hmdb51")]))
    paths = sorted(str(path) for path in (samples / "jhmdb").glob("*/*/*"))
    matches = match(listing, "/", paths)
    # The lists have the other six under other classes, and so under other names.
    assert (len(matches.found), len(matches.respelt)) == (922, 16)
    for name, path in matches.respelt.items():
        assert Path(path).stem == re.sub("[#&]", "@", stem(name))
        assert matches.found[path][0].subset in Path(path).parts


def test_names_without_punctuation_match_only_where_that_is_unique():
    tail = "_run_f_cm_np1_fr_med_0"
    listed = [f"{it}{tail}" for it in ("[a]&b!", "c!", "c!!", "d;", "e", "e!")] + ["1_23"]
    files = [f"{it}{tail}.mp4" for it in ("ab", "c", "d", "d_", "e")] + ["12_3.mp4"]
    matches = match(Listing([ListedVideo(it, "run", "train") for it in listed]), "/", files)
    assert {path: entry.name for path, [entry] in matches.found.items()} == {
        files[0]: listed[0],
        files[4]: listed[4],
    }


def test_replace_keeps_the_class_split_unless_a_new_one_is_given(store, tmp_path):
    root = write_videos(tmp_path / "v", ["0/1.avi", "1/1.avi", "2/1.avi"])
    split = add(store, "mine", root, class_split="2/0/1").class_split
    assert add(store, "mine", root, replace=True).class_split == split
    (tmp_path / "n.txt").write_text("stir\npour\nfold")
    named = add(store, "mine", root, replace=True, class_names=str(tmp_path / "n.txt"))
    assert named.class_split == {"train": ["pour", "stir"], "val": [], "test": ["fold"]}
    assert add(store, "mine", root, replace=True, class_split="1/1/1").class_split["val"] == ["1"]
    write_videos(root, ["3/1.avi"])
    with pytest.raises(InputError, match=r"mine@4 has no place .* '3'.* --class-split"):
        add(store, "mine", root, replace=True)


def test_a_split_that_came_from_folders_follows_them(store, tmp_path):
    root = Path(write_videos(tmp_path / "v", ["train/a/1.avi", "train/b/1.avi", "test/c/1.avi"]))
    add(store, "mine", root)
    given = add(store, "other", root, class_split="1/1/1").class_split
    (root / "train/b").rename(root / "test/b")
    assert add(store, "mine", root, replace=True).class_split["test"] == ["b", "c"]
    assert add(store, "other", root, replace=True).class_split == given


def test_a_damaged_version_can_be_replaced(store, tmp_path):
    root = write_videos(tmp_path / "v", ["a/1.avi", "b/1.avi"])
    add(store, "mine", root, class_split="1/0/1")
    store.files.write("datasets/mine/1.json", b"")
    plan = plan_import(store, "mine", root, replace=True)
    assert plan.notes == ["mine@1 is damaged. If it had a class split, give --class-split again."]
