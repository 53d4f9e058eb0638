import functools

import pytest
from huggingface_hub import constants

from tests.backbones.small_models import save_small


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The folder of a family's small model. Copy it before changing it."""
    return functools.cache(lambda family: save_small(family, tmp_path_factory.mktemp(family)))


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache of the hub, on a machine that is offline."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"
