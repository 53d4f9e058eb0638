import pytest

from tests.command import vcl_command
from tests.pages import ROOT


@pytest.fixture
def sample_store(store, samples, tmp_path, monkeypatch):
    """A store that holds both real samples, and a node cache that holds nothing."""
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    imports = {"kinetics-sample": "--class-split=10/0/10", "ucf101-sample": "--format=ucf101"}
    for name, option in imports.items():
        added = vcl_command("data", "add", name, samples / name, option, "--store", store.url)
        assert added.returncode == 0, added.stderr
    return store
