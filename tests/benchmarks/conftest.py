from pathlib import Path

import pytest

from tests.command import vcl_command
from tests.pages import ROOT

_HAS_BF16 = "_bf16" in Path("/proc/cpuinfo").read_text()
PRECISIONS = ("fp32", "bf16") if _HAS_BF16 else ("fp32",)
"""Without the instructions for it, bf16 takes 8 times as long."""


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
