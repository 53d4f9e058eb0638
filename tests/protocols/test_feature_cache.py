"""A cached feature depends on the code that made it."""

import importlib
import sys

import pytest
import torch
from vcl.protocols.clips import StreamedClips

import vcl
from tests.cells import COSTEP, INCREMENTAL, P2A
from tests.command import write_sweep
from tests.methods.harness import plan_of, run_here
from tests.plug_ins import FEATURE, write_plug_in
from vcl.protocols import clips

CELL = {"method.name": "own", "data.frames": 2, "eval.episodes": 50}
# At a width of 1, the features of all videos are nearly alike.
PLACES = {
    "the function": {"feature": FEATURE + "[:, :WIDTH]"},
    "a constant": {"top": "KEPT = WIDTH", "feature": FEATURE + "[:, :KEPT]"},
    "a helper": {"top": "def cut(it): return it[:, :WIDTH]", "feature": f"cut({FEATURE})"},
    "a decorated helper": {
        "top": "@torch.no_grad()\ndef cut(it): return it[:, :WIDTH]",
        "feature": f"cut({FEATURE})",
    },
    "a method": {
        "members": "def cut(self, it): return it[:, :WIDTH]",
        "feature": f"self.cut({FEATURE})",
    },
    "a property": {
        "members": "kept = property(lambda self: WIDTH)",
        "feature": FEATURE + "[:, :self.kept]",
    },
    "a closed-over value": {"before": "kept = WIDTH", "feature": FEATURE + "[:, :kept]"},
    "a slot": {
        "top": "class Cut:\n    __slots__ = ['kept']\nCUT = Cut()\nCUT.kept = WIDTH",
        "feature": FEATURE + "[:, :CUT.kept]",
    },
    "a tensor": {"top": "MAP = torch.eye(64)[:, :WIDTH]", "feature": FEATURE + " @ MAP"},
    "a layer": {
        "top": "class Cut(torch.nn.Module):\n    def forward(self, it): return it[:, :WIDTH]",
        "before": "self.cut = torch.nn.Sequential(Cut())",
        "feature": f"self.cut({FEATURE})",
    },
}


def accuracy(tmp_path, parts, *overrides, width=64):
    filled = {key: text.replace("WIDTH", str(width)) for key, text in parts.items()}
    code, sweep = (
        write_plug_in(tmp_path / "own.py", **filled),
        write_sweep(tmp_path / "s.yaml", CELL),
    )
    return vcl.run(sweep, *overrides, code=code, store=tmp_path / "store", debug=True)["accuracy"][
        0
    ]


@pytest.fixture
def computed(monkeypatch):
    """The batches of features that were not found in the cache."""
    calls, compute = [], StreamedClips._compute
    monkeypatch.setattr(StreamedClips, "_compute", lambda *it: calls.append(it) or compute(*it))
    return calls


QUICK = ("the function", "a helper", "a layer")


@pytest.mark.parametrize(
    "place", [pytest.param(it, marks=() if it in QUICK else pytest.mark.slow) for it in PLACES]
)
def test_a_fixed_bug_changes_the_number(place, tmp_path):
    assert accuracy(tmp_path, PLACES[place], width=1) < 45
    assert accuracy(tmp_path, PLACES[place]) > 55


def test_a_module_that_is_imported_inside_the_function_counts(tmp_path, monkeypatch):
    def feature(pixels):
        from late_helpers import pool

        return pool(pixels)

    monkeypatch.syspath_prepend(tmp_path)
    found = set()
    for body in ("it.mean()", "it.amax(0)"):
        (tmp_path / "late_helpers.py").write_text(f"def pool(it): return {body}")
        importlib.invalidate_caches()
        found.add(clips.fingerprint(feature, torch.nn.Module(), "vcl"))
        del sys.modules["late_helpers"]
    assert len(found) == 2


def test_a_setting_that_the_function_reads_counts(tmp_path):
    parts = {
        "top": "def cut(it, s): return it[:, :s.width]",
        "feature": f"cut({FEATURE}, self.settings)",
    }
    assert accuracy(tmp_path, parts, "method.width=1") < 45
    assert accuracy(tmp_path, parts) > 55


def test_other_methods_and_other_edits_keep_the_features(tmp_path, computed):
    first = accuracy(tmp_path, PLACES["a helper"])
    computed.clear()
    edited = PLACES["a helper"] | {"name": "other", "score": "2 * scores", "members": "more = 1"}
    assert accuracy(tmp_path, edited, "method.name=other", "method.width=3") == first
    assert not computed


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"method.name": "prototype", "eval.episodes": 9}, {"method.name": "zero_shot"}),
        (INCREMENTAL | {"method.name": "nearest_mean"}, {"method.name": "finetune"}),
        (P2A, {"method.alpha": 0, "method.rank": 3}),
        pytest.param(COSTEP, {"method.prompt_length": 2}, marks=pytest.mark.slow),
    ],
    ids=["prototype", "nearest_mean", "p2a", "costep"],
)
def test_built_in_methods_share_across_cells_and_seeds(first, second, new_store, monkeypatch):
    found, fingerprint = [], clips.fingerprint
    monkeypatch.setattr(
        clips, "fingerprint", lambda *it: found[-1].add(made := fingerprint(*it)) or made
    )
    store = new_store()
    for seed, cell in enumerate([first, first | second]):
        found.append(set())
        run_here(store, plan_of(store, cell, seed))
    assert found[0] == found[1]
    assert 1 <= len(found[0]) <= 2
