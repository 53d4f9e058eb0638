"""What the source imports is declared and pinned, and its own imports go one way."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
DEVELOPMENT = ("test", "dev")


def requirements(extras):
    lines = PROJECT["dependencies"] + [line for extra in extras for line in EXTRAS[extra]]
    return [Requirement(line) for line in lines if not line.startswith("vcl[")]


def imported_packages(source):
    """Top-level names, from import statements anywhere in a file and from `import_extra` calls."""
    modules = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                modules |= {alias.name for alias in aliases}
            case ast.ImportFrom(module=module, level=0):
                modules.add(module)
            case ast.Call(func=ast.Name("import_extra"), args=[ast.Constant(module), *_]):
                modules.add(module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"vcl"}


def test_late_and_optional_imports_are_found():
    source = """
import os, numpy.linalg
from vcl.errors import import_extra
def late():
    from PIL import Image
    import_extra("sklearn.manifold", "tsne", purpose="A plot")
"""
    assert imported_packages(source) == {"numpy", "PIL", "sklearn"}


def test_every_imported_package_is_declared():
    for_users = requirements(extra for extra in EXTRAS if extra not in DEVELOPMENT)
    declared = {canonicalize_name(requirement.name) for requirement in for_users}
    distributions = packages_distributions()
    undeclared = [
        f"{path.relative_to(ROOT)} imports {package}"
        for path in [*ROOT.glob("vcl/**/*.py"), *ROOT.glob("launch/**/*.py")]
        for package in imported_packages(path.read_bytes())
        # A package that is not installed here, as decord is not on ARM, goes by its own name.
        if declared.isdisjoint(map(canonicalize_name, distributions.get(package, [package])))
    ]
    assert undeclared == []


def test_every_declared_package_is_pinned_to_a_version_that_it_allows():
    lines = (line.partition("#")[0] for line in (ROOT / "constraints.txt").read_text().splitlines())
    pins = dict(line.strip().split("==") for line in lines if line.strip())
    pins = {canonicalize_name(name): version for name, version in pins.items()}
    unpinned = [
        str(requirement)
        for requirement in requirements(EXTRAS)
        if (pin := pins.get(canonicalize_name(requirement.name))) is None
        or pin not in requirement.specifier
    ]
    assert unpinned == []


def test_no_two_modules_import_each_other():
    """Imports for type checking and those inside functions count too."""
    graph = grimp.build_graph("vcl", cache_dir=None)
    pairs = [
        (module, other)
        for module in graph.modules
        for other in graph.find_modules_directly_imported_by(module)
        if module < other and graph.direct_import_exists(importer=other, imported=module)
    ]
    assert pairs == []
