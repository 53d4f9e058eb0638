import numpy as np
import pytest
import scipy.stats
import torch

from vcl.methods.p2a import adapter as adapters
from vcl.methods.p2a.adapter import SubspaceAdapter, effective_rank, principal_basis

WIDTH = 12


@pytest.fixture
def qkv():
    torch.manual_seed(0)
    return torch.randn(3 * WIDTH, WIDTH)


def projector(basis):
    return basis @ basis.T


@pytest.mark.parametrize(
    ("values", "rank"),
    [([3.0, 0, 0], 1), ([1.0] * 7, 7), ([2.0] * 5 + [0.0] * 3, 5), ([2.0, 1, 1], 2)],
)
def test_effective_rank(values, rank):
    assert effective_rank(torch.tensor(values)) == rank


@pytest.mark.parametrize("size", ["entropy", 3])
def test_the_basis_spans_the_leading_left_singular_vectors(qkv, size):
    vectors, values, _ = np.linalg.svd(qkv[:WIDTH].numpy())
    k = int(np.exp(scipy.stats.entropy(values))) if size == "entropy" else size
    basis = principal_basis(qkv[:WIDTH], size)
    assert basis.shape == (WIDTH, k)
    np.testing.assert_allclose(projector(basis), projector(vectors[:, :k]), atol=1e-5)


def test_a_node_decomposes_each_weight_once(qkv, tmp_path, monkeypatch):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path))
    svd, calls = torch.linalg.svd, []
    monkeypatch.setattr(torch.linalg, "svd", lambda *a, **k: calls.append(1) or svd(*a, **k))
    bases = []
    for _process in range(2):
        monkeypatch.setattr(adapters, "_decompositions", {})
        bases.append(principal_basis(qkv, 4))
        principal_basis(qkv, "entropy")
    assert len(calls) == 1
    assert torch.equal(*bases)
    principal_basis(qkv + 1, 4)
    assert len(calls) == 2


@pytest.mark.parametrize("parts", [0, 1, 3], ids=["plain", "joint", "separate"])
def test_the_output_follows_the_equation(qkv, parts):
    bases = [principal_basis(weight, 5) for weight in qkv.chunk(parts)] if parts else []
    adapter = SubspaceAdapter(WIDTH, bases, rank=2, scale=0.7, dropout=0.25).eval()
    tokens = torch.randn(2, 5, WIDTH)
    assert not adapter(tokens).any()

    torch.nn.init.normal_(adapter.up)
    change = 0.7 * torch.cat(
        [b @ a for b, a in zip(adapter.up, adapter.down.chunk(3), strict=True)]
    )
    if bases:
        change = (torch.eye(3 * WIDTH) - projector(torch.block_diag(*bases))) @ change
    torch.testing.assert_close(adapter.weight_change(), change)
    torch.testing.assert_close(adapter(tokens), tokens @ change.T)
    assert set(adapter.state_dict()) == {"up", "down"}
