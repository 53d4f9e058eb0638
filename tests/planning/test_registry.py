import re
import subprocess
import sys

import pytest

from tests.planning.sweeps import write
from vcl.errors import InputError
from vcl.methods.registry import CodeFile, Registry
from vcl.planning.schema import Schemas

CODE = """import vcl
class Model: ...
SPEC = vcl.MethodSpec(name="own", protocol="few_shot", model="Model")
"""


def test_a_code_file_adds_a_method_with_a_hash_of_its_source():
    registry = Registry([CodeFile("own.py", CODE)])
    assert registry.model_class("own").__name__ == "Model"
    edited = Registry([CodeFile("own.py", CODE + "FIXED = True")])
    assert edited.version("own").code != registry.version("own").code
    assert edited.version("p2a").code == registry.version("p2a").code


def test_a_code_file_may_build_on_a_shipped_spec():
    code = """from dataclasses import replace
from vcl.methods.p2a.settings import SPEC
OWN = replace(SPEC, name="own")"""
    registry = Registry([CodeFile("own.py", code)])
    assert registry.spec("own").settings is registry.spec("p2a").settings
    assert registry.version("p2a").code == Registry().version("p2a").code


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Model", "clas Model", "own.py:2: SyntaxError"),
        ("SPEC = ", "", "own.py defines no method or backbone."),
        ('"Model"', '"Modle"', "own.py has no class Modle"),
        ('"Model"', "Model", "own.py:3: model should be the name of the class"),
        ('"own"', '"p2a"', "Two methods are named p2a."),
        ("few_shot", "fewshot", "own.py:3: protocol is fewshot"),
        ('")', '", revision="2")', "own.py:3: revision is '2'"),
        ('")', '", settings=Model)', "settings should be a subclass"),
    ],
)
def test_a_faulty_code_file_is_named(old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Registry([CodeFile("own.py", CODE.replace(old, new))])


def test_a_default_for_no_setting_is_named():
    file = CodeFile("own.py", CODE.replace('")', '", defaults={"train.lrr": 1})'))
    with pytest.raises(InputError, match=r"own sets train.lrr, .* Did you mean train.lr\?"):
        Schemas(Registry([file])).named("own", "few_shot")


def test_an_installed_package_adds_a_method_through_its_entry_point(tmp_path):
    write(tmp_path, CODE.replace('"Model"', '"own_method:Model"'), "own_method.py")
    write(tmp_path, "Name: own\nVersion: 1\n", "own-1.dist-info/METADATA")
    write(tmp_path, "[vcl.methods]\nown = own_method:SPEC\n", "own-1.dist-info/entry_points.txt")
    script = "from vcl.methods.registry import Registry; print(Registry().model_class('own'))"
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert shown == "<class 'own_method.Model'>\n"
