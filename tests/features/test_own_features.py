"""What `clips.frozen` caches is what the method's function would give now."""

from pathlib import Path

import pytest
import torch

import vcl
from tests.cells import P2A
from tests.command import write_sweep
from tests.methods.harness import plan_of, run_here
from tests.plug_ins import FEATURE, write_plug_in
from vcl.errors import StepError
from vcl.features.encoder import Encoder

CELL = {"method.name": "own", "data.frames": 2, "eval.episodes": 50}
# At a width of 1, the features of all videos are nearly alike.
CHANGES = {
    "its source": (FEATURE + "[:, :WIDTH]", []),
    "a file": (FEATURE + "[:, :int(open('width').read())]", []),
    "a variable": (FEATURE + "[:, :int(os.environ['KEPT'])]", []),
    "its settings": (
        "(lambda features, width, name: features[:, :width])"
        f"({FEATURE}, **self.settings.model_dump())",
        ["method.width=WIDTH"],
    ),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accuracy(feature, *overrides, **parts):
    code = write_plug_in(Path("own.py"), feature=feature, **parts)
    sweep = write_sweep(Path("s.yaml"), CELL)
    return vcl.run(sweep, *overrides, code=code, debug=True)["accuracy"][0]


@pytest.fixture
def computed(monkeypatch):
    """How many videos went through a function each time."""
    counts, compute = [], Encoder.compute

    def counted(encoder, function, pixels, dtype):
        counts.append(len(pixels))
        return compute(encoder, function, pixels, dtype)

    monkeypatch.setattr(Encoder, "compute", counted)
    return counts


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_what_the_function_reads_changes_the_number(change, monkeypatch):
    def at(width):
        Path("width").write_text(width)
        monkeypatch.setenv("KEPT", width)
        feature, overrides = CHANGES[change]
        return accuracy(*(text.replace("WIDTH", width) for text in (feature, *overrides)))

    narrow, wide = at("1"), at("64")
    assert narrow < 45 < 55 < wide
    assert at("1") == narrow


@pytest.mark.parametrize(
    "second",
    [
        "clips.frozen('own', self.view, lambda pixels: compute(pixels)[:, :1])",
        "clips.frozen('own', self.view, partial(lambda n, pixels: compute(pixels)[:, :n], 1))",
    ],
)
def test_two_functions_under_one_name_each_get_their_own(second):
    assert accuracy(FEATURE, before=f"assert {second}.shape[1] == 1") == accuracy(FEATURE)


def test_a_value_that_changes_from_batch_to_batch_is_followed():
    count = "self.calls = getattr(self, 'calls', 0) + 1; width = 1 + self.calls % 2"
    found = "clips.frozen('cut', self.view, lambda pixels: compute(pixels)[:, :width]).shape[1]"
    assert accuracy(FEATURE, before=f"{count}; assert {found} == width") > 55


def test_a_later_step_recomputes_one_video_at_any_thread_count(computed):
    first = accuracy(FEATURE)
    computed.clear()
    assert accuracy(FEATURE, "resources.cpus=2", top="# A comment is no edit.") == first
    assert computed == [1]
    torch.set_num_threads(1)


def test_a_cache_of_no_size_is_not_read(computed, monkeypatch):
    first = accuracy(FEATURE)
    computed.clear()
    monkeypatch.setenv("VCL_CACHE_GB", "0")
    assert accuracy(FEATURE) == first
    assert sum(computed) > 100


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (f"torch.nn.functional.dropout({FEATURE})", "is random"),
        (f"{FEATURE} + __import__('random').random()", "is random"),
        (f"{FEATURE} * (1 + (torch.rand(()) < 1e-6))", "is random"),
        ("self.backbone.image(pixels.flatten(0, 1))", "made 2 rows of 1 videos"),
    ],
)
def test_a_function_that_cannot_be_cached_is_refused(feature, message):
    with pytest.raises(StepError, match=message):
        accuracy(feature)


def test_p2a_shares_its_tokens_across_cells_and_seeds(new_store, computed):
    store, cell = new_store(), P2A | {"train.epochs": 1, "eval.episodes": 400}
    run_here(store, plan_of(store, cell))
    computed.clear()
    run_here(store, plan_of(store, cell | {"method.alpha": 0, "method.rank": 3}, seed=1))
    assert computed == []
