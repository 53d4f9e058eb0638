import pytest

from vcl.protocols import metrics

# Row i is after task i. Task 0 is at its best after task 1, not at its own end.
AFTER_TASK = [[90], [96, 80], [60, 70, 95]]
# Row i is a data set and column t a stage. The last set is held out.
ON_DATASET = [[70, 64, 58], [40, 80, 77], [30, 36, 90], [50, 52, 55]]


def test_accuracy_is_the_mean_over_tasks_after_the_last():
    assert metrics.final_accuracy(AFTER_TASK) == pytest.approx(75)


def test_forgetting_is_measured_from_each_tasks_own_end():
    assert metrics.forgetting(AFTER_TASK) == pytest.approx((30 + 10) / 2)
    assert metrics.forgetting([[50], [60, 10]]) == pytest.approx(-10)


def test_average_incremental_accuracy_pools_the_videos():
    pooled = [90, (3 * 96 + 80) / 4, (3 * 60 + 70 + 95) / 5]
    assert metrics.average_incremental_accuracy(AFTER_TASK, [30, 10, 10]) == pytest.approx(
        sum(pooled) / 3
    )


def test_average_accuracy_includes_the_held_out_sets():
    assert metrics.average_accuracy(ON_DATASET) == pytest.approx((58 + 77 + 90 + 55) / 4)


def test_backward_transfer_covers_the_sets_before_the_last_stage():
    assert metrics.backward_transfer(ON_DATASET) == pytest.approx((-12 - 3) / 2)


def test_forward_transfer_is_the_gain_over_the_untrained_just_before_each_stage():
    assert metrics.forward_transfer(ON_DATASET, untrained=[45, 33]) == pytest.approx((-5 + 3) / 2)
