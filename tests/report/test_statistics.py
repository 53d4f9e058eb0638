import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from vcl.report.results.statistics import LEVEL, estimate_mean, estimate_sum_of_means, holm

samples = st.lists(st.integers(-1000, 1000), min_size=2, max_size=30, unique=True)


@given(samples)
def test_one_sample_equals_scipy(values):
    estimate, test = estimate_mean(values), stats.ttest_1samp(values, 0)
    assert estimate.interval == pytest.approx(tuple(test.confidence_interval()))
    assert estimate.p_value == pytest.approx(test.pvalue)


@given(samples, samples)
def test_two_strata_equal_welchs_test(first, second):
    estimate = estimate_sum_of_means([first, -np.array(second)])
    test = stats.ttest_ind(first, second, equal_var=False)
    assert estimate.interval == pytest.approx(tuple(test.confidence_interval()))
    assert estimate.p_value == pytest.approx(test.pvalue)


def test_values_that_do_not_vary_never_make_a_difference_real():
    assert estimate_mean([0.1] * 3).p_value is None
    assert estimate_mean([0.0] * 3).p_value == 1
    assert estimate_sum_of_means([[1, 2, 3], [4]]).interval == (None, None)


def test_holm_steps_down_and_skips_what_was_not_tested():
    adjusted = holm([0.01, None, 0.04, 0.03, 0.005, 0.9])
    assert adjusted == pytest.approx([0.04, None, 0.09, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]


def by_seed(rng):
    return estimate_mean(rng.normal(size=3) - rng.normal(size=3))


def by_episode(rng):
    difficulty = rng.beta(4, 2, 200)
    return estimate_mean(rng.binomial(5, difficulty) - rng.binomial(5, difficulty))


def by_video(rng):
    tasks = [rng.beta(4, 2, size) for size in (120, 20, 20)]
    return estimate_sum_of_means([rng.binomial(1, each) - rng.binomial(1, each) for each in tasks])


@pytest.mark.parametrize(
    ("difference", "family"), [(by_seed, 1), (by_seed, 6), (by_episode, 1), (by_video, 1)]
)
def test_with_no_true_difference_about_five_percent_are_called_real(difference, family):
    rng = np.random.default_rng(0)
    lowest = [min(holm([difference(rng).p_value for _ in range(family)])) for _ in range(3000)]
    rate = np.mean(np.array(lowest) < LEVEL)
    print(f"{difference.__name__}, families of {family}: {rate:.1%} called real")
    assert 0.038 < rate < 0.062  # Three standard errors.
