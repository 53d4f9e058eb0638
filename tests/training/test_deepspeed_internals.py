"""These fail when DeepSpeed changes what vcl takes from its private interfaces."""

import weakref
from unittest.mock import Mock

import pytest
from deepspeed import DeepSpeedEngine
from deepspeed.comm.torch import build_shm_op

from tests.training.test_engine import CPU, Regression, by_engine
from vcl.environment import collector_paused
from vcl.training.deepspeed_internals import import_deepspeed, partition_overlap
from vcl.training.engine import Engine


def test_no_extension_is_compiled():
    import_deepspeed()
    assert build_shm_op() is None


def test_a_lone_worker_exchanges_no_gradients(monkeypatch):
    monkeypatch.setattr(DeepSpeedEngine, "allreduce_gradients", exchange := Mock())
    by_engine(Regression({"resources.zero_stage": 0}))
    exchange.assert_not_called()


@pytest.mark.parametrize("zero_stage", [0, 1, 2])
def test_a_finished_stage_is_freed_without_the_collector(zero_stage):
    with collector_paused():
        method = Regression({"resources.zero_stage": zero_stage})
        by_engine(method)
        of_method, of_weight = weakref.ref(method), weakref.ref(method.first.weight)
        del method
        assert of_method() is None
        # ZeRO makes each parameter refer to itself.
        assert zero_stage or of_weight() is None


def test_a_lone_workers_partition_holds_its_parameters_end_to_end():
    method = Regression({"resources.zero_stage": 1})
    with Engine(method, method.stage(), CPU):
        assert partition_overlap(method.first.weight) == (slice(0, 35), slice(0, 35))
        assert partition_overlap(method.first.bias) == (slice(0, 5), slice(35, 40))
