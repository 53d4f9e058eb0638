"""P2A's loading at the paper's shapes, with waits that stand in for a GPU."""

import time
from collections import deque
from functools import cache
from itertools import cycle

import numpy as np
import pytest
import torch

from tests.command import call_vcl
from tests.methods.harness import plan_of
from vcl.data.pools import few_shot_pool
from vcl.data.views import View
from vcl.features.loader import StreamedClips, Upcoming
from vcl.methods.registry import Registry
from vcl.worker.context import open_context

pytestmark = pytest.mark.benchmark

VIEW, TOKENS, CLIPS, VIDEOS, EPISODES = View(8, 224, "squash"), (8, 197, 768), 30, 150, 15
# About an H100's times for an episode.
UPDATE_SECONDS, LOWER_BLOCKS_SECONDS = 0.04, 0.016
NEEDED_GB = VIDEOS * (2 * np.prod(TOKENS) + 8 * 224 * 224 * 3) / 1e9


def lower_blocks(pixels):
    time.sleep(LOWER_BLOCKS_SECONDS * len(pixels) / CLIPS)
    return torch.zeros((), dtype=torch.bfloat16).expand(len(pixels), *TOKENS)


@pytest.fixture(autouse=True)
def _as_on_a_gpu(monkeypatch):
    """Its pinned buffers are reused, and the host converts nothing, which would hide a wait."""

    @cache
    def pool(shape, dtype):
        return cycle([torch.zeros((CLIPS, *shape), dtype=dtype) for _ in range(3)])

    def pinned(shape, dtype, device):
        return next(pool(tuple(shape[1:]), dtype))[: shape[0]]

    pool(TOKENS, torch.bfloat16)  # Filling it takes as long as two episodes.
    for module in ("loader", "node_cache"):
        monkeypatch.setattr(f"vcl.features.{module}.host_buffer", pinned)
    monkeypatch.setattr(StreamedClips, "_on_device", lambda _, tensor: tensor.to("meta"))
    monkeypatch.setattr(StreamedClips, "_variant", lambda _, name, feature, *rest: feature)


def episodes(store, folder, gigabytes, monkeypatch):
    """Seconds an episode, in all and waiting, in the second of two passes."""
    monkeypatch.setenv("VCL_CACHE", str(folder))
    monkeypatch.setenv("VCL_CACHE_GB", str(gigabytes))
    [step] = plan_of(store, {"method.name": "prototype", "data.name": "jhmdb"}).steps.values()
    with open_context(step, Registry(), store, torch.device("cpu"), store=store) as context:
        videos, source = few_shot_pool(context.dataset, "train").videos[:VIDEOS], context.source
        random = np.random.default_rng(0)
        cold = np.split(np.arange(VIDEOS), VIDEOS // CLIPS)
        for draws in (cold, [random.permutation(VIDEOS)[:CLIPS] for _ in range(EPISODES)]):
            source.stream.background.submit(int).result()  # Once the cache is written.
            queue = Upcoming()
            batches = deque(queue.add(source.clips([videos[i] for i in draw])) for draw in draws)
            began, waited = time.monotonic(), source.speed.waited
            while batches:
                with torch.autocast("cpu", torch.bfloat16):
                    batches.popleft().frozen("tokens", VIEW, lower_blocks)
                time.sleep(UPDATE_SECONDS)
        seconds = time.monotonic() - began
        return seconds / EPISODES, (source.speed.waited - waited) / EPISODES


def test_a_warm_training_hardly_waits_and_half_a_cache_beats_none(
    store, samples, tmp_path, monkeypatch
):
    split = ("--class-split", samples / "jhmdb-classes.json")
    call_vcl("data", "add", "jhmdb", samples / "jhmdb", *split, "--store", store.url)
    found = {}
    for name, gigabytes in {"whole": 2 * NEEDED_GB, "half": NEEDED_GB / 2, "none": 0}.items():
        found[name] = seconds, waited = episodes(store, tmp_path / name, gigabytes, monkeypatch)
        print(f"Cache {name}: {1000 * seconds:.0f} ms an episode, {1000 * waited:.1f} ms waiting")
    seconds, waited = found["whole"]
    assert waited / seconds < 0.1
    assert found["half"][0] <= found["none"][0]
