"""The real annotation files, as they are published and as people save them."""

import codecs
import json
from collections import Counter
from functools import partial

import pytest

from tests.data.datasets import match
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.importers.file_names import stem
from vcl.data.importers.formats import FORMATS
from vcl.data.importers.listing import Source
from vcl.data.importers.reserved import bind
from vcl.errors import InputError

slow = partial(pytest.param, marks=pytest.mark.slow)

FEW_SHOT = [
    ("trx/hmdb51", (4280, 1194, 1292)),
    ("trx/kinetics100", (6400, 1200, 2400)),
    slow("trx/ssv2_small", (6400, 1200, 2400)),
    ("clip-fsar/hmdb51", (4280, 1194, 1292)),
    slow("clip-fsar/ucf101", (9154, 1421, 2745)),
    ("clip-fsar/kinetics100", (6400, 1200, 2400)),
    ("clip-fsar/ssv2_small", (6400, 1200, 2400)),
    slow("clip-fsar/ssv2_full", (67_013, 1926, 2857)),
]


@pytest.fixture
def read(samples):
    def read(format, *folders, name=""):
        annotations = [str(samples / "annotations" / folder) for folder in folders]
        return FORMATS[format](Source(name=name, annotations=annotations))

    return read


def subsets(listing):
    return dict(Counter(entry.subset for entry in listing.entries))


@pytest.mark.parametrize(
    ("format", "folder", "counts", "classes", "benchmark"),
    [
        ("ucf101", "ucf101", {"train": 9537, "test": 3783}, 101, "ucf101"),
        ("hmdb51", "hmdb51", {"train": 3570, "test": 1530, "unused": 1666}, 51, "hmdb51"),
        ("vclimb", "vclimb", {"train": 9280, "val": 1314, "test": 2726}, 101, "ucf101-vclimb"),
        ("ssv2", "ssv2", {"val": 24_777}, 174, None),
        ("kinetics", "kinetics400", {"val": 19_906}, 400, None),
    ],
)
def test_official_counts(read, format, folder, counts, classes, benchmark):
    listing = read(format, folder)
    assert subsets(listing) == counts
    assert len({entry.label for entry in listing.entries}) == classes
    if benchmark:
        assert bind(BENCHMARKS[benchmark], listing, False).entries == listing.entries


@pytest.mark.parametrize(("folder", "counts"), FEW_SHOT)
def test_few_shot_lists_keep_every_class_in_its_split(read, samples, folder, counts):
    dataset = folder.partition("/")[2]
    published = json.loads((samples / f"annotations/few-shot/classes/{dataset}.json").read_text())
    listing = read("few-shot-lists", f"few-shot/{folder}")
    assert subsets(listing) == dict(zip(("train", "val", "test"), counts, strict=True))
    bound = bind(BENCHMARKS[dataset.replace("_", "-")], listing, False)
    assert {(entry.subset, entry.label) for entry in bound.entries} == {
        (split, name) for split, names in published.items() for name in names
    }


@pytest.mark.parametrize(("dataset", "overlap"), [("ssv2_small", 351), slow("ssv2_full", 4783)])
def test_class_numbers_get_the_names_that_the_official_labels_give(read, dataset, overlap):
    official = {entry.name: entry.label for entry in read("ssv2", "ssv2").entries}
    listed = read("few-shot-lists", f"few-shot/clip-fsar/{dataset}").entries
    assert [e.label == official[e.name] for e in listed if e.name in official] == [True] * overlap


def test_the_two_kinetics_lists_differ_in_277_videos(read):
    trx = read("few-shot-lists", "few-shot/trx/kinetics100")
    files = [f"part_{n % 7}/{entry.name}.mp4" for n, entry in enumerate(trx.entries)]
    matches = match(read("few-shot-lists", "few-shot/clip-fsar/kinetics100"), "/k", files)
    assert (len(matches.missing), len(matches.found)) == (277, 10_000 - 277)


def test_ucf101_file_names_alone_give_the_official_split(read):
    official = read("ucf101", "ucf101").entries
    derived = FORMATS["ucf101"](Source(paths=[entry.name for entry in official]))
    assert derived.entries == official


@pytest.mark.parametrize(
    ("format", "folder", "copy"),
    [
        ("vclimb", "vclimb", "ucf101"),
        ("few-shot-lists", "few-shot/clip-fsar/ucf101", "ucf101"),
        ("few-shot-lists", "few-shot/trx/hmdb51", "hmdb51"),
    ],
)
def test_lists_find_every_video_of_the_official_download(read, format, folder, copy):
    files = [f"{entry.label}/{stem(entry.name)}.avi" for entry in read(copy, copy).entries]
    matches = match(read(format, folder), "/videos", files)
    assert (sorted(matches.found), matches.missing) == (sorted(files), [])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: ("Split 1\n\n" + text.replace("\n", " \n\n").replace("/", "\\")).encode(),
    ],
    ids=["bom-crlf", "utf-16", "title-blanks-backslashes"],
)
@pytest.mark.parametrize(
    ("format", "file"),
    [
        ("ucf101", "ucf101/testlist01.txt"),
        ("hmdb51", "hmdb51/pick_test_split1.txt"),
        ("few-shot-lists", "few-shot/trx/hmdb51/vallist03.txt"),
        slow("kinetics", "kinetics400/kinetics-400_val.csv"),
    ],
)
def test_a_resaved_file_reads_the_same(read, samples, tmp_path, format, file, save):
    original = samples / "annotations" / file
    (tmp_path / original.name).write_bytes(save(original.read_text("utf-8")))
    assert read(format, tmp_path) == read(format, file)


@pytest.mark.parametrize(
    ("benchmark", "format", "folder", "message"),
    [
        ("ucf101", "vclimb", "vclimb", "9,537 train, 3,783 test videos. This import has 9,280"),
        ("ucf101", "ucf101", "ucf101/trainlist01.txt", "This import has 9,537 train"),
        ("ucf101", "hmdb51", "hmdb51", "reserved for the benchmark, which lacks"),
        ("ssv2", "ssv2", "ssv2", "168,913 train, 24,777 test videos. This import has 24,777 test"),
        ("ssv2-small", "few-shot-lists", "few-shot/clip-fsar/ssv2_full", "import has 67,013 train"),
    ],
)
def test_other_lists_cannot_take_a_benchmarks_name(read, benchmark, format, folder, message):
    with pytest.raises(InputError, match=message):
        bind(BENCHMARKS[benchmark], read(format, folder, name=benchmark), allow_missing=True)


def test_swapped_lists_cannot_take_a_benchmarks_name(read, samples, tmp_path):
    for source, target in [("train", "train"), ("val", "test"), ("test", "val")]:
        content = (samples / f"annotations/few-shot/trx/hmdb51/{source}list03.txt").read_bytes()
        (tmp_path / f"{target}list03.txt").write_bytes(content)
    with pytest.raises(InputError, match="'fencing' is listed as a val class, which in hmdb51"):
        bind(BENCHMARKS["hmdb51"], read("few-shot-lists", tmp_path), allow_missing=True)
