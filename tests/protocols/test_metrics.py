import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcl.protocols.class_incremental.metrics import TaskAccuracies
from vcl.protocols.cross_dataset.metrics import DatasetAccuracies
from vcl.protocols.registry import METRICS, PROTOCOLS

INCREMENTAL, CROSS_DATASET = PROTOCOLS["class_incremental"], PROTOCOLS["cross_dataset"]


def test_class_incremental_metrics():
    # Row i is after task i. Task 0 is at its best after task 1, not at its own end.
    after = np.array([[90, 0, 0], [96, 80, 0], [60, 70, 95]])
    pooled = [90, (3 * 96 + 80) / 4, (3 * 60 + 70 + 95) / 5]
    assert INCREMENTAL.measure(TaskAccuracies(after, np.array([30, 10, 10]))) == pytest.approx(
        {
            "accuracy": 75,
            "forgetting": (30 + 10) / 2,
            "average_incremental_accuracy": sum(pooled) / 3,
        }
    )


def test_cross_dataset_metrics():
    # Row i is a data set and column t a stage. The last set is held out.
    on = np.array([[70, 64, 58], [40, 80, 77], [30, 36, 90], [50, 52, 55]])
    assert CROSS_DATASET.measure(DatasetAccuracies(on, np.array([45, 33]))) == pytest.approx(
        {
            "accuracy": (58 + 77 + 90 + 55) / 4,
            "backward_transfer": (-12 - 3) / 2,
            "forward_transfer": (-5 + 3) / 2,
        }
    )


def test_one_stage_has_no_forgetting_or_transfer():
    one = np.array([[50.0]])
    assert "forgetting" not in INCREMENTAL.measure(TaskAccuracies(one, np.array([9])))
    assert CROSS_DATASET.measure(DatasetAccuracies(one, np.array([]))) == {"accuracy": 50}


@given(st.integers(0, 2**32), st.integers(2, 6))
def test_the_mean_of_each_units_part_is_the_metric(seed, stages):
    """What intervals rely on."""
    rng = np.random.default_rng(seed)
    by_unit, untrained = rng.random((stages, stages, 7)), rng.random((stages - 1, 7))
    videos = rng.integers(1, 50, stages)
    for protocol, each, whole in [
        (INCREMENTAL, TaskAccuracies(by_unit, videos), TaskAccuracies(by_unit.mean(-1), videos)),
        (
            CROSS_DATASET,
            DatasetAccuracies(by_unit, untrained),
            DatasetAccuracies(by_unit.mean(-1), untrained.mean(-1)),
        ),
    ]:
        parts = protocol.measure(each)
        assert all(part.shape == (7,) for part in parts.values())
        means = {name: part.mean() for name, part in parts.items()}
        assert means == pytest.approx(protocol.measure(whole))


def test_protocols_that_share_a_metrics_name_agree_on_its_meaning():
    assert all(METRICS[it.name] == it for spec in PROTOCOLS.values() for it in spec.metrics)
