"""The hash of a method's source covers all that its numbers come from."""

import hashlib
from pathlib import Path

import pytest
import yaml

import vcl
from tests.command import call_vcl, write_sweep
from tests.plug_ins import write_plug_in
from vcl.methods.registry import CodeFile, Registry

METHODS = Path(vcl.__file__).parent / "methods"


@pytest.mark.parametrize(
    ("method", "parts"),
    [
        ("p2a", ["p2a/adapter.py", "matching/otam.py", "matching/head.py"]),
        ("clip_fsar", ["matching/otam.py", "matching/head.py"]),
        ("costep", ["costep/diffusion.py", "costep/unet.py", "incremental/temporal.py"]),
        ("zero_shot", ["prototype/model.py"]),
    ],
)
def test_a_built_in_method_has_all_its_parts_and_no_others(method, parts):
    sources = Registry().sources(method)
    assert {METHODS / part for part in parts} <= sources.keys()
    assert METHODS / "pivot/model.py" not in sources


def test_a_file_that_stands_alone_keeps_the_hash_of_the_first_release(tmp_path):
    file = CodeFile.read(write_plug_in(tmp_path / "own.py"))
    assert (
        Registry([file]).version("own").text_hash
        == hashlib.sha256(file.source.encode()).hexdigest()[:12]
    )


def test_a_plug_in_has_what_it_imports_from_its_folder_and_from_methods(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_parts").mkdir()
    (tmp_path / "own_parts/__init__.py").write_text("from . import deep")
    (tmp_path / "own_parts/deep.py").write_text("from vcl.methods.matching.otam import otam")
    file = CodeFile.read(write_plug_in(tmp_path / "own.py", top="import own_parts"))
    names = {path.name for path in Registry([file]).sources("own")}
    assert names == {"own.py", "__init__.py", "deep.py", "otam.py"}


def test_explain_leads_to_a_plug_ins_source_after_the_file_is_gone(store, tmp_path, without_ray):
    code = write_plug_in(tmp_path / "own.py")
    sweep = write_sweep(tmp_path / "sweep.yaml", {"method.name": "own", "eval.episodes": 2})
    step_id, text = vcl.run(sweep, store=store.url, code=code)["eval_id"][0], code.read_text()
    code.unlink()
    [kept] = yaml.safe_load(call_vcl("explain", step_id, "--store", store.url).stdout)["sources"]
    assert Path(kept).read_text() == text
