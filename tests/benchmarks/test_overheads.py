"""What vcl itself costs, and how that grows."""

import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch

from tests.cells import P2A
from tests.command import vcl_command, write_sweep
from tests.methods.few_shot import build
from tests.methods.harness import plan_of, run_here
from vcl.data.shapes.actions import CLASS_SPLIT
from vcl.data.shapes.generate import video_bytes
from vcl.protocols.few_shot.run import EpisodeScorer

pytestmark = pytest.mark.benchmark

MEASURED_RUN = """
import re, sys, time, vcl, vcl.worker.execute
started = time.perf_counter()
assert set(vcl.run(*sys.argv[2:], store=sys.argv[1], debug=True)["status"]) == {"done"}
# getrusage's peak would start at that of the process which started this one.
peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
print(time.perf_counter() - started, int(peak) / 1e3)
"""


def command_seconds(*arguments):
    started = time.perf_counter()
    ran = vcl_command(*arguments)
    assert ran.returncode == 0, ran.stderr
    return time.perf_counter() - started


def test_help_a_finished_sweep_and_trivial_steps(store, tmp_path):
    sweep = write_sweep(tmp_path / "s.yaml", {"method.name": "prototype", "data.frames": 1})

    def run(episodes):
        axis = f"eval.episodes={','.join(map(str, episodes))}"
        return command_seconds("run", sweep, axis, "--store", store.url)

    run([1000])  # Encodes.
    one, many = run([1]), run(range(2, 42))
    again = min(run(range(1, 42)) for _ in range(3))
    helped = min(command_seconds("--help") for _ in range(3))
    print(f"\n--help {helped:.2f} s; a finished sweep {again:.2f} s")
    print(f"A run of one trivial step {one:.1f} s; of 40, through Ray, {many:.0f} s")
    assert (helped < 0.5, again < 3, one < 6, many < 40) == (True, True, True, True)


@torch.no_grad()
def test_ten_thousand_episodes_after_encoding():
    """HMDB51's test classes have 1,292 clips. What the features hold does not affect the time."""
    torch.set_num_threads(1)
    method = build("p2a", {"backbone.name": "dinov2-small", "data.frames": 8})
    features, random = torch.randn(1292, 8, 384), np.random.default_rng(0)
    names, seconds = [f"action {index % 10}" for index in range(len(features))], {}
    for episodes in (1, 10_000, 30_000):
        places = random.integers(len(features), size=(episodes, 5, 2))
        started = time.perf_counter()
        scorer = EpisodeScorer(method, features, names, shots=1)
        for part in np.split(places, range(500, episodes, 500)):
            scorer.scores(part)
        seconds[episodes] = time.perf_counter() - started
    print(f"\n10,000 episodes: {seconds[10_000]:.1f} s; 30,000: {seconds[30_000]:.1f} s")
    assert seconds[10_000] < 20
    assert seconds[30_000] < 3.5 * seconds[10_000]


def test_ten_times_the_videos_take_ten_times_the_time_at_most_and_no_more_memory(store, tmp_path):
    """The clips of the larger set hold 100 MB."""
    cell = {"method.name": "finetune", "data.frames": 16, "data.size": 64, "tasks.count": 1}
    sweep, measured = write_sweep(tmp_path / "s.yaml", cell | {"train.epochs": 2}), []
    for count in (50, 500):
        for number in range(count + 10):
            subset, action = "train" if number < count else "test", CLASS_SPLIT["val"][number % 10]
            path = tmp_path / str(count) / subset / action / f"{count + number}.avi"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(video_bytes("shapes", "/".join(path.parts[-3:])))
        command_seconds("data", "add", f"n{count}", tmp_path / str(count), "--store", store.url)
        command = [sys.executable, "-c", MEASURED_RUN, store.url, sweep, f"data.name=n{count}"]
        measured.append([float(it) for it in subprocess.check_output(command).split()[-2:]])
    (short, small), (long, large) = measured
    print(f"\n50 videos: {short:.1f} s, {small:.0f} MB; 500: {long:.1f} s, {large:.0f} MB")
    assert long < 11 * short
    assert large < small + 40


def test_memory_does_not_grow_with_the_steps_that_a_process_has_run(store):
    megabytes = []
    for seed in range(30):
        run_here(store, plan_of(store, P2A, seed))
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    print(f"\nafter 20 steps: {megabytes[9]:.0f} MB; after 60: {megabytes[-1]:.0f} MB")
    assert megabytes[-1] < megabytes[9] + 15
