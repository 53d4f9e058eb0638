import json

import pytest

from vcl.data.benchmarks import BENCHMARKS


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("hmdb51", [31, 10, 10]),
        ("ucf101", [70, 10, 21]),
        ("kinetics100", [64, 12, 24]),
        ("ssv2-small", [64, 12, 24]),
        ("ssv2-full", [64, 12, 24]),
    ],
)
def test_class_splits_are_the_published_ones(samples, name, sizes):
    file = samples / "annotations/few-shot/classes" / f"{name.replace('-', '_')}.json"
    split = BENCHMARKS[name].class_split
    assert split == json.loads(file.read_text())
    assert [len(classes) for classes in split.values()] == sizes


def test_ssv2_has_the_official_classes(samples):
    labels = samples / "annotations/ssv2/something-something-v2-labels.json"
    assert BENCHMARKS["ssv2"].classes == sorted(json.loads(labels.read_text()))


def test_only_something_something_forbids_flips():
    unflippable = {name for name, benchmark in BENCHMARKS.items() if not benchmark.may_flip}
    assert unflippable == {"ssv2", "ssv2-small", "ssv2-full"}
