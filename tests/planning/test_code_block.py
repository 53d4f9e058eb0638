"""A sweep's `code` runs only where the user can be said to have asked for it."""

import re

import pytest

import vcl
from vcl.driver.planner import Planner
from vcl.methods.registry import Registry
from vcl.planning.stored import store_plan
from vcl.store.files import Files

CODE = """import vcl
open({trace!r}, "a").write("ran ")
class Settings(vcl.MethodSettings): ...
class Model: ...
SPEC = vcl.MethodSpec(name="own", protocol="few_shot", model="Model", settings=Settings)
"""
BASE = "base: {method.name: own, backbone.name: tiny}\n"


@pytest.fixture
def trace(tmp_path, monkeypatch):
    """The file that `lab/own.py` writes to whenever it runs."""
    monkeypatch.chdir(tmp_path)
    lab = Files(tmp_path / "lab")
    lab.write("own.py", CODE.format(trace=str(tmp_path / "trace")).encode())
    lab.write("sweep.yaml", f"code: own.py\n{BASE}".encode())
    return tmp_path / "trace"


@pytest.fixture
def remote(tmp_path):
    return Files(f"memory://{tmp_path.name}")


def test_a_local_file_names_code_beside_it_which_runs_once(trace, tmp_path):
    (tmp_path / "child.yaml").write_text("extends: lab/sweep.yaml\ncode: [lab/own.py]\nseeds: [1]")
    (tmp_path / "copy.py").write_text((tmp_path / "lab/own.py").read_text())
    assert vcl.plan("lab/sweep.yaml", "child.yaml")["train"]["total"] == 2
    assert trace.read_text() == "ran "
    assert vcl.plan("lab/sweep.yaml", code="copy.py")["cells"] == 1
    with pytest.raises(vcl.InputError, match="There is no method own"):
        vcl.plan({"extends": "lab/sweep.yaml", "code": None})


@pytest.mark.parametrize(
    ("local", "at_url"),
    [
        ("extends: {url}/sweep.yaml", "code: own.py"),
        (None, "code: own.py"),
        (None, "code: {lab}/own.py"),
        (None, "extends: {lab}/sweep.yaml"),
        ("code: {url}/own.py", ""),
    ],
)
def test_nothing_runs_by_way_of_a_url_until_the_user_names_it(trace, remote, local, at_url):
    places = {"url": remote.url, "lab": trace.parent / "lab"}
    remote.write("own.py", (trace.parent / "lab/own.py").read_bytes())
    remote.write("sweep.yaml", (BASE + at_url.format(**places)).encode())
    (trace.parent / "local.yaml").write_text(BASE + (local or "").format(**places))
    sweep = "local.yaml" if local else f"{remote.url}/sweep.yaml"
    with pytest.raises(vcl.InputError, match=r"yaml:\d: code names .* with --code own\.py\."):
        vcl.plan(sweep)
    assert not trace.exists()
    assert vcl.plan(sweep, code="lab/own.py")["cells"] == 1


def test_a_stored_sweep_brings_no_code(trace, store):
    name = store_plan(store, Planner(store, Registry()).plan("lab/sweep.yaml"))
    with pytest.raises(vcl.InputError, match="There is no method own"):
        vcl.run(name, store=store.url)


def test_a_missing_file_is_named_with_its_line(trace):
    (trace.parent / "lab/own.py").unlink()
    message = f"lab/sweep.yaml:1: Cannot read the code {trace.parent}/lab/own.py: No such file"
    with pytest.raises(vcl.InputError, match=re.escape(message)):
        vcl.plan("lab/sweep.yaml")


def test_it_may_add_a_backbone(trace):
    spec = "vcl.BackboneSpec(name='mine', model='build', size=8, mean=[0] * 3, std=[1] * 3)"
    (trace.parent / "mine.py").write_text(f"import vcl\nbuild = print\nSPEC = {spec}")
    sweep = {"code": "mine.py", "base": {"method.name": "prototype", "backbone.name": "mine"}}
    assert vcl.plan(sweep)["cells"] == 1
