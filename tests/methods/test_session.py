"""Specs that a notebook or a script defines, and the source that stands for them."""

import linecache
import re
import runpy
import sys
from types import ModuleType

import pytest

import vcl
from vcl.methods.registry import Registry
from vcl.methods.session import add_from_session

SPEC = 'SPEC = vcl.MethodSpec(name="own", protocol="few_shot", model="Model", settings=Settings)'
SETTINGS = "class Settings(vcl.MethodSettings):\n    width: int = 4"
MODEL = "class Model:\n    def value(self):\n        return {}"


@pytest.fixture
def notebook(monkeypatch):
    """Runs cells as IPython does, and gives the registry that a worker would build."""
    main = ModuleType("__main__")
    main._ih = []
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run(*cells):
        for cell in ("import vcl", SETTINGS, *cells):
            main._ih.append(cell)
            name = f"<cell-{len(main._ih)}>"
            monkeypatch.setitem(linecache.cache, name, (0, None, cell.splitlines(True), name))
            exec(compile(cell, name, "exec"), vars(main))
        add_from_session(registry := Registry(), main.SPEC)
        return Registry(registry.code)

    return run


def test_it_carries_what_the_spec_reaches_as_it_is_now_and_nothing_else(notebook):
    registry = notebook(
        "import functools, os.path, math as m\nfrom typing import Annotated\nTABLE = {'a': (1, 2)}",
        "class Settings(vcl.MethodSettings):\n    t: Annotated[int, vcl.EvaluationOnly()] = 1",
        "unrelated = frames = object()",
        "@functools.cache\ndef double(frames):\n    return 2 * frames",
        "class Base:\n    def child(self):\n        return Model",
        MODEL.format("'an old definition'"),
        "class Model(Base):\n    def value(self):\n        return double(TABLE['a'][1]), m.e, FAR",
        "FAR = -m.inf\nTABLE['a'] = (1, 21)",
        SPEC,
    )
    model = registry.model_class("own")
    assert model.__module__ != "__main__"
    assert model().value() == (42, pytest.approx(2.71828, 1e-5), float("-inf"))
    assert model().child() is model
    assert list(registry.spec("own").settings.model_fields) == ["name", "t"]
    assert not re.search("unrelated|old definition|os.path", registry.code[0].source)


def test_its_hash_follows_the_method_and_no_other_cell(notebook):
    first = notebook("SCALE = 1", MODEL.format("SCALE"), SPEC).version("own").code
    assert notebook("import json\nother = 3", SPEC).version("own").code == first
    assert notebook("SCALE = 2", SPEC).version("own").code != first


def test_a_variant_refers_to_the_shipped_method_by_public_names(notebook):
    registry = notebook(
        "from dataclasses import replace\nP2A = vcl.method_spec('p2a')\nBase = P2A.model_class",
        "class Model(Base): ...",
        "SPEC = replace(P2A, name='own', model='Model')",
    )
    assert registry.spec("own").inputs is vcl.method_spec("p2a").inputs
    assert registry.model_class("own").__base__ is vcl.method_spec("p2a").model_class
    assert "vcl.methods" not in registry.code[0].source


def test_a_script_defines_one_under_its_main_guard(tmp_path):
    lines = [SETTINGS, MODEL.format(7), SPEC, "ids = vcl.results(sweep, code=SPEC)['train_id']"]
    guarded = "\n".join(lines).replace("\n", "\n    ")
    (tmp_path / "script.py").write_text(f"import vcl\nif __name__ == '__main__':\n    {guarded}\n")
    sweep = {
        "base": {"method.name": "own", "backbone.name": "tiny"},
        "grid": {"method.width": [2, 4]},
    }
    names = runpy.run_path(str(tmp_path / "script.py"), {"sweep": sweep}, "__main__")
    assert names["ids"].n_unique() == 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([SPEC], "Its model, Model, is not defined at the top level."),
        (["data = object()", MODEL.format("data"), SPEC], "It uses data, a value of type object."),
        ([MODEL.format(1), SPEC, SETTINGS], "Settings was defined again after its `settings`"),
        ([MODEL.format(1), SPEC.replace("=Settings", "=Settings, check=lambda _: 0")], "`def`"),
        ([MODEL.format(1), "def new(self): ...\nModel.value = new", SPEC], "Model.value was set"),
        ([f"exec({MODEL.format(1)!r})", SPEC], "Python has kept no source of Model."),
        (
            [MODEL.format(1), f"exec(compile({MODEL.format(2)!r}, '<timed exec>', 'exec'))", SPEC],
            "Python has kept no source of Model.",
        ),
        (
            ["W = 1", SETTINGS.replace("4", "W"), MODEL.format(1), SPEC, "W = 2"],
            "The defaults of Settings are no longer what its source gives.",
        ),
        ([MODEL.format(1), SPEC.replace('"own"', '"p2a"')], "Two methods are named p2a."),
    ],
)
def test_what_would_run_differently_on_a_worker_is_refused(notebook, cells, message):
    with pytest.raises(vcl.InputError, match=re.escape(message)):
        notebook(*cells)


def test_a_backbone_is_sent_in_the_same_way(notebook):
    registry = notebook(
        "def build(size, weights):\n    return size + 1",
        "SPEC = vcl.BackboneSpec(name='mine', model='build', size=8, mean=(0,) * 3, std=[1] * 3)",
    )
    module, _, name = registry.backbones["mine"].spec.model.partition(":")
    assert getattr(sys.modules[module], name)(8, None) == 9
