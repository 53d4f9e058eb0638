import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import readable, spelling_key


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
        ("太极拳", "太极拳"),
    ],
)
def test_readable(name, text):
    assert readable(name) == text


@given(st.text("abXY_ []é1", min_size=1))
def test_readable_text_stays_as_it_is(name):
    assert readable(readable(name)) == readable(name)


def test_spellings_of_one_class_share_a_key():
    assert {spelling_key(n) for n in ("hurling (sport)", "hurling_sport", "HurlingSport")} == {
        "hurlingsport"
    }
    assert spelling_key("cafe\u0301") == spelling_key("Café") != spelling_key("cafe")


@pytest.mark.parametrize("benchmark", BENCHMARKS.values(), ids=BENCHMARKS)
def test_no_two_classes_of_a_benchmark_share_a_key(benchmark):
    assert len({spelling_key(name) for name in benchmark.classes}) == len(benchmark.classes)
