import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import has_mirror_pair, prompt_texts, readable, spelling_key


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ApplyEyeMakeup", "apply eye makeup"),
        ("brush_hair", "brush hair"),
        ("Closing [something]", "closing something"),
        ("Stacking [number of] [something]", "stacking number of something"),
        ("hurling_(sport)", "hurling (sport)"),
        ("RidingBMXBike", "riding bmx bike"),
        ("Playing 3D chess", "playing 3d chess"),
        ("ÉplucherÉchalote", "éplucher échalote"),
        ("adult+female+singing", "adult female singing"),
        ("fold%20towel", "fold towel"),
        ("<b>Fold</b>&nbsp;&amp; **pour**", "fold & pour"),
        ("C++", "c++"),
        ("太极拳", "太极拳"),
    ],
)
def test_readable(name, text):
    assert readable(name) == text


@given(st.text("abXY_ []é1", min_size=1))
def test_readable_text_stays_as_it_is(name):
    assert readable(readable(name)) == readable(name)


@pytest.mark.parametrize("names", ["01_fold|10_pour", "1. Fold|2. Pour", "A001-fold|A002-pour"])
def test_a_numbering_stays_out_of_prompts(names):
    assert list(prompt_texts(names.split("|")).values()) == ["fold", "pour"]


@pytest.mark.parametrize("names", ["180 turn|360 spin", "01 fold|02 fold", "01 fold|pour"])
def test_numbers_that_mean_something_stay(names):
    assert list(prompt_texts(names.split("|")).values()) == names.split("|")


@pytest.mark.parametrize(
    ("texts", "mirrored"),
    [
        ("waving left|waving right|stir", True),
        ("left to right|right to left", True),
        ("turn clockwise|turn counter-clockwise", True),
        ("swipe l|swipe r", True),
        ("leftwards|rightwards", True),
        ("left hook|right jab", False),
        ("l|r|up|down", False),
    ],
)
def test_mirror_pairs(texts, mirrored):
    assert has_mirror_pair(texts.split("|")) == mirrored


def test_spellings_of_one_class_share_a_key():
    assert {spelling_key(n) for n in ("hurling (sport)", "hurling_sport", "HurlingSport")} == {
        "hurlingsport"
    }
    assert spelling_key("cafe\u0301") == spelling_key("Café") != spelling_key("cafe")


@pytest.mark.parametrize("benchmark", BENCHMARKS.values(), ids=BENCHMARKS)
def test_no_two_classes_of_a_benchmark_share_a_key(benchmark):
    assert len({spelling_key(name) for name in benchmark.classes}) == len(benchmark.classes)
