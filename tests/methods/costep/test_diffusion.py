import math

import pytest
import torch

from vcl.methods.costep.diffusion import Diffusion, keyed_noise, noise_schedule

MEAN, DEVIATION = 1.5, 0.5


def alpha_bars(beta):
    return [math.prod(1 - b for b in beta[: t + 1].tolist()) for t in range(len(beta))]


def gaussian_oracle(beta, predicts_noise):
    """The best possible network when the data are N(MEAN, DEVIATION²)."""
    alpha_bar = torch.tensor(alpha_bars(beta))[:, None, None]

    def network(noisy, step):
        a = alpha_bar[step]
        whitened = (noisy - a.sqrt() * MEAN) / (a * DEVIATION**2 + 1 - a)
        if predicts_noise:
            return (1 - a).sqrt() * whitened
        return MEAN + a.sqrt() * DEVIATION**2 * whitened

    return network


def test_the_cosine_schedule_ends_in_noise_and_the_linear_one_does_not():
    cosine = alpha_bars(noise_schedule(50, "cosine"))
    halfway = (
        math.cos(0.508 / 1.008 * math.pi / 2) ** 2 / math.cos(0.008 / 1.008 * math.pi / 2) ** 2
    )
    assert cosine[24] == pytest.approx(halfway)
    assert cosine[-1] < 1e-5
    assert alpha_bars(noise_schedule(50, "linear"))[-1] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize("predicts_noise", [False, True])
@pytest.mark.parametrize("steps", [1, 10, 50])
def test_sampling_follows_the_posterior_in_its_other_form(steps, predicts_noise):
    """Eq. 9 is written in the noise. Ho et al.'s Eq. 7 gives the same mean from the sample."""
    beta = noise_schedule(steps, "cosine")
    alpha_bar = [1.0, *alpha_bars(beta)]
    estimate = gaussian_oracle(beta, predicts_noise=False)
    draw = keyed_noise([1, 2], (3, 4))
    expected = draw()
    for t in range(steps, 0, -1):
        b, now, before = float(beta[t - 1]), alpha_bar[t], alpha_bar[t - 1]
        clean = estimate(expected, torch.tensor([t - 1]))
        mean = (before**0.5 * b * clean + (1 - b) ** 0.5 * (1 - before) * expected) / (1 - now)
        expected = mean + math.sqrt(b * (1 - before) / (1 - now)) * draw()

    diffusion = Diffusion(beta, predicts_noise=predicts_noise)
    sample = diffusion.sample(gaussian_oracle(beta, predicts_noise), keyed_noise([1, 2], (3, 4)))
    torch.testing.assert_close(sample, expected, atol=1e-4, rtol=0)


def test_a_perfect_network_samples_the_data_distribution():
    beta = noise_schedule(500, "cosine")
    diffusion = Diffusion(beta, predicts_noise=False)
    sample = diffusion.sample(gaussian_oracle(beta, False), keyed_noise([0], (100, 100)))
    assert float(sample.mean()) == pytest.approx(MEAN, abs=0.02)
    assert float(sample.std()) == pytest.approx(DEVIATION, abs=0.02)


@pytest.mark.parametrize("predicts_noise", [False, True])
def test_a_perfect_network_has_the_least_possible_loss(predicts_noise):
    torch.manual_seed(0)
    beta = noise_schedule(10, "cosine")
    clean = MEAN + DEVIATION * torch.randn(50_000, 1, 1)
    diffusion = Diffusion(beta, predicts_noise=predicts_noise)
    loss, estimates = diffusion.denoise(gaussian_oracle(beta, predicts_noise), clean)

    a = torch.tensor(alpha_bars(beta))
    explained = a * DEVIATION**2 / (a * DEVIATION**2 + 1 - a)
    sample_error = float((DEVIATION**2 * (1 - explained)).mean())
    least = float(explained.mean()) if predicts_noise else sample_error
    assert float(loss) == pytest.approx(least, rel=0.04)
    assert float((estimates - clean).square().mean()) == pytest.approx(sample_error, rel=0.04)


def test_keyed_noise_does_not_depend_on_the_other_rows():
    alone, together = keyed_noise([7], (2, 3)), keyed_noise([5, 7], (2, 3))
    for _ in range(3):
        rows = together()
        assert torch.equal(alone()[0], rows[1])
        assert not torch.equal(rows[0], rows[1])
