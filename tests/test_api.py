"""Sweeps as dicts, and the functions that give what `status`, `compare` and `plot` print."""

import json
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

import vcl
from tests.command import call_vcl
from vcl.store.attempt import Attempt
from vcl.store.records import Heartbeat

KEPT = Path(__file__).parent / "store" / "format-1"
FILE = KEPT / "few-shot.yaml"
SWEEP = yaml.safe_load(FILE.read_text())
BASE = {"method.name": "p2a", "backbone.name": "tiny"}
LOOP = {"base": BASE}
LOOP["grid"] = LOOP


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(KEPT / "store", tmp_path / "store")


def test_a_dict_with_pythons_values_has_the_ids_of_its_file(tmp_path, store):
    (tmp_path / "s.yaml").write_text(
        "base: {method.name: p2a, backbone.name: tiny, train.lr: 1e-5, method.template: 'é {name}'}"
        "\ngrid: {method.alpha: [0, 0.5], eval.ways: [3, 4], data.frames: [2]}\nseeds: [0, 1]"
    )
    base = BASE | {"method.name": vcl.method_spec("p2a"), "train": {"lr": 1e-5}}
    grid = {"method.alpha": np.array([0, 0.5]), "eval.ways": (3, 4), "data.frames": [np.int64(2)]}
    sweep = {"base": base | {"method.template": "é {name}"}, "grid": grid, "seeds": range(2)}
    from_file, from_dict = (vcl.results(it, store=store.url) for it in (tmp_path / "s.yaml", sweep))
    assert from_dict.height == 8
    assert from_dict.equals(from_file)
    both = vcl.plan(sweep, {"base": BASE}, "seeds=0", store=store.url)
    assert (both["cells"], both["train"]["total"]) == (5, 3)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({}, "<dict> has no `base` block"),
        (BASE, "<dict>: a sweep has no block method.name. Settings go under `base`."),
        ({"base": BASE | {"method.aplha": 1}}, "<dict>: p2a has no setting method.aplha. Did you"),
        ({"base": BASE, "seeds": {0, 1}}, "<dict> is not a sweep: it holds a value of type set"),
        ({"base": BASE | {"train.lr": float("nan")}}, "<dict> is not a sweep: Out of range float"),
        ({"base": BASE, "seeds": range(10**12)}, "the limit for a sweep file"),
        (LOOP, "<dict> is not a sweep: Circular reference"),
        (["quickstart"], "Expected text or a path, not a value of type list."),
    ],
)
def test_a_faulty_dict_is_explained(sweep, message, store):
    with pytest.raises(vcl.InputError, match=re.escape(message)):
        vcl.plan(sweep, store=store.url)


def test_compare_gives_the_commands_rows(old):
    printed = call_vcl(
        "compare", FILE, "--baseline=method.name=prototype", "--json", "--store", old
    )
    rows = vcl.compare(SWEEP, baseline="method.name=prototype", store=old).to_dicts()
    assert rows == json.loads(printed.stdout)
    assert rows[0]["difference"] == pytest.approx(6)
    with pytest.raises(vcl.InputError, match="Name the baseline"):
        vcl.compare(SWEEP, baseline=[], store=old)


def test_a_figure_saves_as_the_commands_does_and_shows_in_a_notebook(old, tmp_path):
    call_vcl("plot", FILE, "--store", old, "--out", tmp_path / "command.png")
    figure = vcl.plot(SWEEP, store=old)
    figure.savefig(tmp_path / "python.png")
    assert (tmp_path / "python.png").read_bytes() == (tmp_path / "command.png").read_bytes()
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_status_has_each_step_once_with_its_progress_or_its_cause(store):
    sweep = {"base": BASE, "grid": {"eval.shots": [1, 2]}}
    trained, failed, waiting = vcl.status(sweep, store=store.url)["id"]
    attempt = Attempt.new(store, trained)
    attempt.beat(Heartbeat(step_id=trained, attempt=attempt.name, time=time.time(), progress=0.25))
    Attempt.new(store, failed).fail("Out of memory.")
    assert vcl.status(sweep, sweep, store=store.url).rows() == [
        (trained, "train", 0, "running", 0.25, None),
        (failed, "evaluate", 0, "failed", None, "Out of memory."),
        (waiting, "evaluate", 0, "missing", None, None),
    ]


@pytest.mark.parametrize("read", [vcl.results, vcl.table, vcl.status, vcl.predictions])
def test_a_mistyped_store_raises_as_the_command_does(read, tmp_path):
    with pytest.raises(vcl.InputError, match="typo") as error:
        read("quickstart", store=tmp_path / "typo")
    refused = call_vcl(read.__name__, "quickstart", "--store", tmp_path / "typo")
    assert refused.returncode == 2
    assert str(error.value) in refused.stderr


def test_a_debug_run_on_ones_own_videos_has_an_interval(new_store, capsys):
    base = {"method.name": "nearest_mean", "backbone.name": "tiny", "data.frames": 2}
    sweep = {"base": base | {"data.name": "four-shapes", "tasks.count": 2}}
    vcl.run(sweep, store=new_store().url, debug=True, show=True)
    assert "95% interval over videos" in capsys.readouterr().out
