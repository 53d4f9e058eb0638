"""The checks that come before any step. No GPU is used."""

import pytest
import torch

from vcl.errors import InputError
from vcl.tune import gpu_check, ray_train


@pytest.fixture
def cards(monkeypatch):
    """Three cards, of which those that the test names raise the error that it gives."""
    errors, current = {}, [0]

    def ones(*shape, device):
        if current[0] in errors:
            raise RuntimeError(errors[current[0]])
        return torch.zeros(*shape)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    monkeypatch.setattr(torch.cuda, "set_device", lambda card: current.__setitem__(0, card))
    monkeypatch.setattr(torch, "ones", ones)
    return errors


def test_each_card_of_this_machine_is_tried_and_a_later_one_may_be_full(cards):
    cards[1] = "CUDA error: out of memory"
    assert gpu_check.first_problem(3) is None
    cards[2] = "CUDA error: uncorrectable ECC error"
    assert "uncorrectable ECC" in gpu_check.first_problem(3)
    assert "This is card 6," in gpu_check.first_problem(3)


def test_each_worker_of_a_training_tries_its_own_card(cards, monkeypatch):
    cards[1] = "CUDA error: uncorrectable ECC error"
    monkeypatch.setattr(ray_train, "on_this_node", lambda fault: fault)
    faults = []
    for card in range(3):
        monkeypatch.setattr(ray_train, "get_device", lambda card=card: torch.device("cuda", card))
        faults.append(ray_train._check_gpu())
    assert [bool(fault) for fault in faults] == [False, True, False]


@pytest.mark.parametrize(
    ("variable", "found", "message"),
    [
        ("SLURM_JOB_GPUS", 0, "Ray finds 0 GPUs .* gave this job 3 .* the fault is in NVML"),
        ("SLURM_GPUS_ON_NODE", 1, "Ray finds 1 GPUs .* MIG slices"),
    ],
)
def test_a_job_whose_gpus_ray_does_not_find_is_refused(
    cards, monkeypatch, variable, found, message
):
    monkeypatch.setenv(variable, "3")
    gpu_check.check_gpus_found(3)
    with pytest.raises(InputError, match=message):
        gpu_check.check_gpus_found(found)
