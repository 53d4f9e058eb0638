import functools

import pytest

from tests.backbones.small_models import save_small


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The folder of a family's small model. Copy it before changing it."""
    return functools.cache(lambda family: save_small(family, tmp_path_factory.mktemp(family)))
