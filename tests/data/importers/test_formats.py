"""Each format's variants and mistakes, on small files."""

import csv
import io
import json
import os
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcl.data.importers.formats import FORMATS
from vcl.data.importers.listing import ListedVideo, Source
from vcl.errors import InputError


def parse(folder, format, files, **source):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return FORMATS[format](Source(annotations=[str(folder)], **source))


CLEAN = "path,label,subset,group\na/1.mp4,café,train,x\nb/2.mp4,run fast,test,\n"
ENTRIES = [ListedVideo("a/1.mp4", "café", "train", "x"), ListedVideo("b/2.mp4", "run fast", "test")]
SAVED_CSV = {
    "clean": CLEAN,
    "bom and crlf": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16 and tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "title and blanks": "My videos, 2024,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "headers": CLEAN.replace("path,label,subset", "File Name, CLASS ,Split"),
    "subset words": CLEAN.replace("train", "Training").replace("test", "TEST"),
    "group in capitals": CLEAN.replace(",x", ",X"),
    "padding": CLEAN.replace(",", " , ").replace("run fast", '"run\xa0 fast"'),
    "other columns": "n,label,path,subset,group\n1,café,a/1.mp4,train,x\n2,run fast,b/2.mp4,test",
}


@pytest.mark.parametrize("content", SAVED_CSV.values(), ids=SAVED_CSV)
def test_csv_as_people_save_it(tmp_path, content):
    assert parse(tmp_path, "csv", {"list.csv": content}).entries == ENTRIES


CELLS = st.text("ab,;\"'|é[#", min_size=1)


@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1), delimiter=st.sampled_from(",;\t"))
def test_csv_reads_what_a_csv_writer_wrote(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("path", "label"), *rows])
    listing = parse(tmp_path_factory.mktemp("csv"), "csv", {"list.csv": text.getvalue()})
    assert [(entry.name, entry.label) for entry in listing.entries] == rows


def test_csv_files_without_a_subset_column_go_by_their_names(tmp_path):
    names = ("k_train.csv", "trainval.csv", "test.csv", "Validation.csv")
    listing = parse(tmp_path, "csv", {name: f"path,label\n{name},a" for name in names})
    subsets = {entry.name: entry.subset for entry in listing.entries}
    assert [subsets[name] for name in names] == ["train", "train", "test", "val"]


@pytest.mark.parametrize("prefix", ["something-something-v2-", ""])
def test_ssv2_in_both_layouts(tmp_path, prefix):
    def videos(id):
        return json.dumps([{"id": id, "label": "closing a box", "template": "Closing [something]"}])

    files = {
        f"{prefix}labels.json": '{"Closing something": "0"}',
        f"{prefix}train.json": videos("1"),
        f"{prefix}validation.json": videos(2),
        f"{prefix}test.json": '[{"id": "3"}]',
    }
    expected = [
        ListedVideo("1", "Closing something", "train"),
        ListedVideo("2", "Closing something", "val"),
    ]
    if not prefix:
        files["test-answers.csv"] = "3;Closing something\n"
        expected.append(ListedVideo("3", "Closing something", "test"))
    assert sorted(parse(tmp_path, "ssv2", files).entries) == expected


def test_split_chooses_among_the_official_lists(tmp_path):
    files = {f"run_test_split{n}.txt": f"#{n} a.avi {n - 1} \n" for n in (1, 2, 3)}
    files |= {f"testlist0{n}.txt": f"Run/v{n}.avi\n" for n in (1, 2, 3)}
    assert parse(tmp_path, "hmdb51", files, split=3).entries == [
        ListedVideo("#3 a.avi", "run", "test")
    ]
    assert parse(tmp_path, "ucf101", files, split=2).entries == [
        ListedVideo("Run/v2.avi", "Run", "test")
    ]


def test_class_numbers_take_their_names_from_a_json_file(tmp_path):
    files = {"train.txt": "train1/7\ntrain0/8", "classes.json": '{"train": ["z", "a"]}'}
    listing = parse(tmp_path, "few-shot-lists", files)
    assert listing.entries == [ListedVideo("7", "a", "train"), ListedVideo("8", "z", "train")]


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match=r"asks for \w+\.mkdir, which could run code"):
        parse(tmp_path, "vclimb", {"split.pkl": pickle.dumps({"train": [MakesAFolder()]})})
    assert not (tmp_path / "ran").exists()


KINETICS = "label,youtube_id,time_start,time_end,split\n"
MISTAKES = [
    (
        "csv",
        {"l.csv": "clip,kind\nfirst,run\n"},
        "l.csv:1: it has the columns clip, kind, but not path and label. It needs path, label.",
    ),
    (
        "csv",
        {"l.csv": "Clips\nPath;Kind\na.mp4;run\n"},
        "l.csv:2: it has the columns Path, Kind, but not label",
    ),
    ("csv", {"l.csv": "a.mp4\nb.mp4\n"}, "l.csv:1: expected `path label`"),
    ("csv", {"l.csv": "my clips\n"}, "l.csv: found no header. The first row must name"),
    (
        "csv",
        {"l.csv": "id,scene,actions,length\nP1,Hall,c1 0 1,3.0"},
        "columns id, scene, actions, len",
    ),
    ("csv", {"l.csv": '[{"path": "a", "label": 4}]'}, "JSON lists are not read"),
    ("csv", {"l.csv": "path,label,label_2\na,b,c"}, "both label and label_2 hold labels"),
    ("csv", {"l.csv": "path,verb,category\na,pour,move\nb,lift,move"}, "both category and verb"),
    ("csv", {"l.csv": "path,label\n" + "a/" * 1001 + ",b"}, "l.csv:2: the path has over 2,000"),
    ("csv", {"l.csv": "a" * 2001 + ".mp4 1"}, "l.csv:1: a line may have 2,000 characters at most"),
    ("csv", {"l.csv": "path,label\n" + "a,b\n" * 1_000_001}, "over 1,000,000 rows"),
    ("csv", {"l.csv": "\n"}, "l.csv: it is empty"),
    ("ssv2", {"train.json": ""}, "train.json: it is empty"),
    ("ssv2", {"train.json": "[1,]"}, "no comments, code fences or trailing commas"),
    ("csv", {"l.csv": "path,label,Label\n"}, "l.csv:1: both 'label' and 'Label' could be"),
    ("csv", {"l.csv": "T\npath,label\n\na,b,c"}, "l.csv:4: this row has 3 cells, and the header 2"),
    ("csv", {"l.csv": "path,label\na.mp4,\n"}, "l.csv:2: the label is empty"),
    ("csv", {"l.csv": 'path,label\na,"b\nc,d\n'}, "l.csv:2: a quote"),
    ("kinetics", {"v.csv": KINETICS + "run,-kYzxMKp514,1.000,1.010,val"}, "must be seconds"),
    ("csv", {"l.csv": 'path,label,note\na,b,"x\nc,d,y\n'}, "l.csv:2: a quote"),
    ("csv", {"l.csv": "path,label,subset\na,b,dev"}, "l.csv:2: the subset is 'dev'. Use train"),
    ("csv", {"l.csv": b"PK\3\4\0\0"}, "save a spreadsheet as CSV"),
    ("csv", {"l.xlsx": b"", "._l.csv": b""}, "holds none of the CSV files"),
    ("kinetics", {"v.csv": KINETICS + "run,#NAME?,1,11,val"}, "v.csv:2: '#NAME?' is not a YouTube"),
    ("kinetics", {"v.csv": KINETICS + "run,-kYzxMKp514,0:01,11,val"}, "must be seconds"),
    ("hmdb51", {"a_test_split1.txt": "a.avi 1\nb.avi 3"}, "split1.txt:2: expected a line like"),
    ("hmdb51", {"a_test_split1.txt": "a.avi\nb.avi 1"}, "split1.txt:1: expected a line like"),
    ("ucf101", {"testlist01.txt": "\n"}, "testlist01.txt: it lists no videos"),
    ("ssv2", {"train.json": '[\n{"id": "1"'}, "train.json:2: this is not valid JSON"),
    ("ssv2", {"train.json": '[{"id": "1"}]'}, 'each with "id" and "template"'),
    ("ssv2", {"labels.json": '{"a": "0", "a": "1"}'}, "the key 'a' is there twice"),
    (
        "ssv2",
        {"labels.json": '{"a": "0"}', "train.json": '[{"id": "1", "template": "b"}]'},
        "Video 1 has the class 'b', which the labels file lacks",
    ),
    ("vclimb", {"s.pkl": pickle.dumps({"train": [{"a": ["v"]}]})[:-5]}, "not a pickle of plain"),
    ("vclimb", {"s.pkl": pickle.dumps({"train": [{"a": [{"id": 1}]}]})}, "expected {subset: ["),
    ("vclimb", {"s.pkl": pickle.dumps({"train": [{"a": ["v"]}] * 2})}, "in task 1 and in task 2"),
    ("vclimb", {"s.pkl": pickle.dumps({"test": [{"a": ["v"] * 4000}] * 4000})}, "the limit"),
    ("vclimb", {"a.pkl": b"", "b.pkl": b""}, "a.pkl and b.pkl are each a whole split"),
    ("few-shot-lists", {"train.txt": "a/1", "test.txt": "a/2"}, "'a' is in the train list and in"),
    (
        "few-shot-lists",
        {"train.txt": "train8/78687"},
        "class numbers, such as train8, and no names",
    ),
    ("folders", {}, "reads no annotations. Name theirs with --format"),
]


@pytest.mark.parametrize(("format", "files", "message"), MISTAKES)
def test_mistakes_are_named(tmp_path, format, files, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse(tmp_path, format, files)


def folders(*paths):
    return FORMATS["folders"](Source(root="/v", paths=paths))


def test_folders_with_and_without_subsets():
    plain = folders("train/1.mp4", "cafe\u0301/day 1/2.mp4", "stray.mp4")
    assert [entry[1:3] for entry in plain.entries] == [("train", "train"), ("café", "train")]
    assert [item.path for item in plain.excluded] == ["stray.mp4"]
    nested = folders("Train/a/1.mp4", "validation/a/2.mp4", "test/a/3.mp4")
    assert [entry[1:3] for entry in nested.entries] == [("a", "train"), ("a", "val"), ("a", "test")]
    assert nested.class_split == {}


def test_subset_folders_with_no_class_in_common_are_a_class_split():
    listing = folders("train/b/1.mp4", "train/a/2.mp4", "test/c/3.mp4")
    assert listing.class_split == {"train": ["a", "b"], "val": [], "test": ["c"]}


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["1.mp4"], "are not in class folders"),
        (["train/1.mp4", "test/2.mp4"], "are not in class folders"),
        (["UCF/a/1.mp4", "UCF/b/2.mp4"], "Use /v/UCF as ROOT"),
        (["train/a/1.mp4", "extra/a/2.mp4"], "extra/a/2.mp4 is in none of them"),
    ],
)
def test_folders_in_another_layout(paths, message):
    with pytest.raises(InputError, match=message):
        folders(*paths)
