import pytest
import torch
import torch.nn.functional as F

from vcl.methods.matching.otam import otam, two_way_otam


def path_costs(padded, row, column):
    """The cost of every path from the left zero column to this cell, one by one."""
    if column == 0:
        return [padded[row, 0]]
    sources = [(row, column - 1)]
    if row > 0:
        sources.append((row - 1, column - 1))
        if column in (1, padded.shape[1] - 1):
            sources.append((row - 1, column))
    return [cost + padded[row, column] for cell in sources for cost in path_costs(padded, *cell)]


def all_path_costs(distances):
    rows, columns = distances.shape
    return torch.stack(path_costs(F.pad(distances, (1, 1)), rows - 1, columns + 1))


def sum_over_paths(distances, smoothing):
    return -smoothing * (-all_path_costs(distances) / smoothing).exp().sum().log()


def random_distances(*shape):
    return 2 * torch.rand(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (6, 6), (1, 4), (4, 1), (5, 3)])
@pytest.mark.parametrize("smoothing", [0.1, 0.5])
def test_value_and_gradient_equal_a_sum_over_all_paths(shape, smoothing):
    distances = random_distances(*shape).requires_grad_()
    cost, expected = otam(distances, smoothing), sum_over_paths(distances, smoothing)
    torch.testing.assert_close(cost, expected)
    torch.testing.assert_close(*(torch.autograd.grad(c, distances) for c in (cost, expected)))


def test_a_batch_in_both_directions_equals_its_pairs_one_by_one():
    distances = random_distances(2, 3, 4, 4)
    expected = [sum_over_paths(d, 0.5) + sum_over_paths(d.T, 0.5) for d in distances.flatten(0, 1)]
    torch.testing.assert_close(two_way_otam(distances, 0.5), torch.stack(expected).view(2, 3))


def test_little_smoothing_gives_the_cheapest_path_without_overflow():
    distances = random_distances(6, 6).float()
    cheapest = all_path_costs(distances).min().item()
    assert otam(distances, 1e-4).item() == pytest.approx(cheapest, abs=1e-3)


def test_half_precision_is_computed_in_fp32():
    distances = random_distances(3, 16, 16).bfloat16()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        costs = otam(distances, 0.5)
    assert costs.dtype == torch.float32
    torch.testing.assert_close(costs, otam(distances.double(), 0.5).float())
