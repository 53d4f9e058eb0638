"""How busy the card is, and what `vcl estimate` says of it, at P2A's shapes. They take timings."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import fmean, median

import av
import numpy as np
import pytest
import torch

import vcl
from tests.gpu.conftest import peak_gibibytes
from tests.methods.harness import plan_of, run_here, train_only
from vcl.store.ledger import read_marker
from vcl.training.engine import Engine

pytestmark = [pytest.mark.gpu, pytest.mark.benchmark]

# A GPU's step gets 8 CPUs where the node has them.
CLIPS = {"data.frames": 8, "resources.cpus": 8}
P2A = CLIPS | {"method.name": "p2a", "train.epochs": 3, "train.episodes": 96, "eval.episodes": 2}
UTILISATION = "nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms 100 -i"


@contextmanager
def busy_share(what):
    """Prints it for the second half of the time, which leaves out loading and a cold cache."""
    card = f"GPU-{torch.cuda.get_device_properties(0).uuid}"
    with subprocess.Popen([*UTILISATION.split(), card], stdout=subprocess.PIPE) as sampler:
        try:
            yield
        finally:
            sampler.terminate()
        percents = [int(line) for line in sampler.stdout]
    assert max(percents) > 0
    busy = fmean(percents[len(percents) // 2 :])
    print(f"\n{what} keeps the card {busy:.0f}% busy. The aim is 90%.")


def write_panning_videos(folder, count):
    """In UCF101's size and codec, two seconds each."""

    def write(number):
        path = folder / ("train", "test")[number % 2] / "abc"[number % 3] / f"{number}.avi"
        path.parent.mkdir(parents=True, exist_ok=True)
        blocks = np.random.default_rng(number).integers(256, size=(45, 60), dtype=np.uint8)
        scene = blocks.repeat(8, axis=0).repeat(8, axis=1)
        with av.open(str(path), "w") as container:
            stream = container.add_stream("mpeg4", rate=25, width=320, height=240)
            for left in range(50):
                planes = scene[:, left : left + 320].copy()
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
            container.mux(stream.encode())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(count)))
    return folder


def test_encoding_uses_the_card(store, vit_b16, tmp_path):
    vcl.add_data("pans", write_panning_videos(tmp_path / "videos", 1024), store=store.url)
    cell = CLIPS | vit_b16 | {"method.name": "nearest_mean", "data.name": "pans", "tasks.count": 1}
    with busy_share("Encoding"):
        steps = run_here(store, plan_of(store, cell), encode=True)
    markers = (read_marker(store, step_id) for step_id in steps)
    rate = median(marker.usage.clips_per_second for marker in markers if marker.kind == "encode")
    print(f"It takes {rate:.0f} clips a second.")


def test_p2a_takes_the_time_and_the_memory_that_were_estimated(store, vit_b16):
    cell = P2A | vit_b16
    seconds = 3600 * vcl.estimate({"base": cell}, store=store.url)["hours"]
    gibibytes = vcl.estimate({"base": cell}, store=store.url, gpu="h100")["peak_memory_gb"]
    # An estimate leaves out decoding and start-up.
    train_only(store, cell | {"train.epochs": 1, "train.episodes": 32})
    plan = plan_of(store, cell)
    with busy_share("P2A"):
        train_only(store, cell)
    run_here(store, plan)
    taken = sum(read_marker(store, step_id).seconds for step_id in plan.steps)
    reserved = peak_gibibytes(store, plan)
    print(f"It took {taken:.0f} s, for {seconds:.0f}, and {reserved:.1f} GiB, for {gibibytes:.1f}.")
    assert seconds == pytest.approx(taken, rel=0.5)
    assert gibibytes == pytest.approx(reserved, rel=0.25)


def test_an_episode_is_quicker_with_adapters_and_again_compiled(store, vit_b16, monkeypatch):
    update, seconds, typical = Engine.update, [], []

    def timed(*arguments):
        began = time.perf_counter()
        scalars = update(*arguments)
        seconds.append(time.perf_counter() - began)
        return scalars

    monkeypatch.setattr(Engine, "update", timed)
    compiled = {"resources.compile": True, "train.micro_batch": 2}
    for variant in ({"method.name": "clip_fsar"}, {}, compiled):
        cell = P2A | vit_b16 | {"train.epochs": 1, "train.batch_size": 16} | variant
        seconds.clear()
        train_only(store, cell)
        typical.append(median(seconds[1:]) / 16)
        peak = peak_gibibytes(store, plan_of(store, cell))
        print(f"\n{variant or 'p2a'}: {1000 * typical[-1]:.0f} ms an episode, and {peak:.1f} GiB.")
    assert typical == sorted(typical, reverse=True)
