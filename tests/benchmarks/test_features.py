"""Encoding against a plain transformers loop, and methods on features that the store has."""

import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import pytest
import torch

import vcl
from tests.command import vcl_command, write_sweep
from tests.data.datasets import stored
from tests.methods.harness import plan_of
from vcl.backbones.loading import load_backbone
from vcl.config.settings import BackboneSettings
from vcl.features.shards import write_shard
from vcl.methods.registry import Registry
from vcl.planning.encoding import ShardPlanner
from vcl.planning.schema import Schemas
from vcl.store.attempt import Attempt
from vcl.store.ledger import Ledger
from vcl.store.records import FeatureSpace, Marker
from vcl.store.store import Store

pytestmark = pytest.mark.benchmark

DINO = {"backbone.name": "facebook/dinov2-small", "data.frames": 4, "data.size": 112}
RIDGE = DINO | {"method.name": "ridge", "data.name": "jhmdb", "tasks.count": 7}
PLAIN_LOOP = """
import glob, sys, time
import av, numpy as np, torch, torch.nn.functional as F, transformers

def load(path):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    chosen = [frames[(2 * i + 1) * len(frames) // 8].to_ndarray(format="rgb24") for i in range(4)]
    pixels = torch.from_numpy(np.stack(chosen)).permute(0, 3, 1, 2)
    size = [round(side * 112 / min(pixels.shape[2:])) for side in pixels.shape[2:]]
    pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
    top, left = ((side - 112) // 2 for side in size)
    return (pixels[..., top : top + 112, left : left + 112] / 255 - 0.45) / 0.225

class Videos(list):
    def __getitem__(self, index):
        return load(super().__getitem__(index))

    __getitems__ = None

videos = Videos(glob.glob(glob.escape(sys.argv[1]) + "/**/*.mp4", recursive=True))
model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
with torch.inference_mode():
    batches = torch.utils.data.DataLoader(videos, batch_size=8, num_workers=2)
    features = torch.cat([model(clips.flatten(0, 1)).pooler_output for clips in batches])
print(len(features) // 4)
"""
ONE_PASS = """
import pathlib, sys, vcl
from vcl.store.files import Files

reads, read = [], Files.read
Files.read = lambda files, path, *rest: reads.append(path) or read(files, path, *rest)
vcl.run(sys.argv[1], store=sys.argv[2], debug=True)
peak = pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(sum(path.startswith(("steps/", "done/")) for path in reads), peak)
"""


def timed(call):
    start = time.perf_counter()
    done = call()
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, done.stdout


def python(*arguments):
    command = [sys.executable, "-c", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_encoding_keeps_up_with_a_plain_loop_and_ridge_is_then_quick(
    store, samples, tmp_path, monkeypatch
):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))
    vcl.add_data("jhmdb", samples / "jhmdb", store=store.url)
    sweep = write_sweep(tmp_path / "s.yaml", RIDGE | {"resources.cpus": None})
    options = ("--store", store.url)
    plain, count = timed(lambda: python(PLAIN_LOOP, samples / "jhmdb"))
    ours, _ = timed(
        lambda: vcl_command("features", sweep, "--out", tmp_path / "f.parquet", *options)
    )
    command, _ = timed(lambda: vcl_command("run", sweep, *options))
    step = vcl.explain(vcl.results(sweep, store=store.url)["eval_id"][0], store=store.url)
    print(f"\nEncoding {count.strip()} videos: {ours:.0f} s, against {plain:.0f} s in a plain loop")
    print(f"ridge: a step of {step['seconds']} s, in a run of {command:.1f} s")
    assert ours <= 1.2 * plain
    assert command < 10


@pytest.mark.parametrize(("name", "size"), [("dinov2-small", 112), ("timm/resnet18.a1_in1k", 224)])
@torch.no_grad()
def test_motion_adds_at_most_a_tenth_to_encoding(name, size):
    backbone = load_backbone(BackboneSettings(name=name), size)
    clip = torch.randint(256, (1, 8, size, size, 3), dtype=torch.uint8)
    calls = [lambda: backbone.image(clip[0]), lambda: backbone.encode(clip)]
    seconds = [
        [timeit.timeit(call, timer=time.process_time, number=1) for call in calls] for _ in range(5)
    ]
    without, with_motion = np.min(seconds, axis=0)
    print(f"\n{name} at {size}: motion adds {with_motion / without - 1:.1%} to {without:.2f} s")
    assert with_motion <= 1.1 * without


def made_up_store(url, videos):
    """Random features of 8 frames and width 768, which no video stands behind."""
    store = Store(url)
    rows = [
        (f"{n}.mp4", f"c{n % 170}x", "test" if n % 7 == 0 else "train", None) for n in range(videos)
    ]
    stored(store, "large", rows)
    cell = {"method.name": "ridge", "data.name": "large", "tasks.count": 2}
    [step] = plan_of(store, cell).steps.values()
    shards = ShardPlanner(Schemas(Registry()), store).missing(step)
    frames = np.random.default_rng(0).standard_normal((1024, 8, 768), np.float32)
    for shard in shards:
        attempt, own = Attempt.new(store, shard.id), frames[: len(shard.inputs["videos"])]
        motion = {"flow": own[:, 0, :256] / 16, "changes": own[:, 1] / 28}
        write_shard(attempt, shard.inputs["videos"], {"clip": own.mean(1), "frames": own} | motion)
        space = FeatureSpace(width=768, patch_width=768, aligned=False)
        attempt.finish(Marker(step_id=shard.id, kind="encode", attempt=attempt.name, space=space))
    return cell, len(Ledger(store).finished)


def test_a_pass_over_50000_videos_takes_requests_by_the_shard_and_little_memory(tmp_path):
    peaks = []
    for videos in (10_000, 50_000):
        cell, shards = made_up_store(url := tmp_path / str(videos), videos)
        sweep = write_sweep(Path(tmp_path, "s.yaml"), cell)
        seconds, printed = timed(lambda: python(ONE_PASS, sweep, url))  # noqa: B023
        reads, kilobytes = map(int, printed.split()[-2:])
        peaks.append(kilobytes * 1024)
        print(f"\n{videos:,} videos in {shards} shards: {reads} reads, {seconds:.0f} s, ", end="")
        print(f"{peaks[-1] / 1e9:.2f} GB at peak")
        assert reads <= 6 * shards + 10
    # What grows is the list of videos. Their features would take 32 KB each.
    assert (peaks[1] - peaks[0]) / 40_000 < 5000
