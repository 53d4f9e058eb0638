from importlib import resources

import pytest

from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import readable, spelling_key
from vcl.data.shapes.actions import CLASS_SPLIT
from vcl.methods.p2a.negatives.files import parse_entries
from vcl.methods.p2a.negatives.lookup import find_negatives
from vcl.methods.p2a.negatives.verifier import broken_rules
from vcl.methods.p2a.negatives.words import ClassNames

SPLITS = {name: BENCHMARKS[name].class_split for name in BENCHMARKS} | {"shapes": CLASS_SPLIT}


def rejections(training, every):
    forbidden = ClassNames(map(readable, every))
    negatives = find_negatives("shipped", [readable(name) for name in training], 3)
    assert len(negatives) == len(training) > 0
    reasons = {text: broken_rules(levels, forbidden, 3) for text, levels in negatives.items()}
    return {text: broken for text, broken in reasons.items() if broken}


@pytest.mark.parametrize(
    "name", ["hmdb51", "ucf101", "kinetics100", "ssv2-small", "ssv2-full", "shapes"]
)
def test_every_training_class_passes_the_verifier(name):
    split = SPLITS[name]
    assert rejections(split["train"], split["train"] + split["val"] + split["test"]) == {}


def test_the_kinetics_sample_passes_the_verifier(samples):
    classes = sorted(path.name for path in (samples / "kinetics-sample").iterdir() if path.is_dir())
    assert rejections(classes[:10], classes) == {}


def test_each_class_is_shipped_once_and_labelled():
    entries = [
        (spelling_key(text), entry)
        for file in (resources.files("vcl.methods.p2a.negatives") / "shipped").iterdir()
        for text, entry in parse_entries(file.read_bytes(), file.name).items()
    ]
    assert len(dict(entries)) == len(entries)
    labels = {(entry.written_by, entry.level_fit) for _, entry in entries}
    assert labels == {("model-written", "unchecked")}
