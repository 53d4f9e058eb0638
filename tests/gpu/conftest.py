"""`make test-gpu`. Nothing here needs the network: weights are `tiny`'s, or random."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch

from tests.methods.test_contract import new_store  # noqa: F401
from vcl.store.ledger import read_marker


@pytest.fixture(scope="session")
def vit_b16(tmp_path_factory):
    """The settings of P2A's backbone, with random weights."""
    import open_clip
    import safetensors.torch

    weights = tmp_path_factory.mktemp("clip") / "random.safetensors"
    safetensors.torch.save_file(open_clip.create_model("ViT-B-16-quickgelu").state_dict(), weights)
    return {"backbone.name": "clip-vit-b16", "backbone.weights": str(weights)}


@contextmanager
def waits_forbidden():
    """Raises if the host waits for the card, which then has nothing queued."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        with patch("torch.cuda.synchronize", side_effect=AssertionError("The host waited.")):
            yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def peak_gibibytes(store, plan):
    """Each step starts torch's count afresh, so only their markers know it."""
    markers = (read_marker(store, step_id) for step_id in plan.steps)
    return max(marker.usage.peak_memory_gb for marker in markers if marker)
