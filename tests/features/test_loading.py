"""What is read for a method, when, and on which thread."""

import threading
import time
from collections import Counter

import pytest
import torch

from tests.cells import INCREMENTAL, P2A, table_of
from tests.command import call_vcl, write_sweep
from tests.methods.harness import plan_of, run_here
from vcl.data.cache import NodeCache
from vcl.data.pools import few_shot_pool
from vcl.data.stream import ClipStream
from vcl.data.views import View
from vcl.features.loader import Upcoming
from vcl.methods.registry import Registry
from vcl.store.attempt import Attempt
from vcl.store.files import Files
from vcl.store.ledger import read_marker
from vcl.worker.context import open_context

VIEW = View(frames=2, size=32)
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VCL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def context(store):
    [step] = plan_of(store, {"method.name": "prototype"}).steps.values()
    with open_context(step, Registry(), store, CPU, store=store) as context:
        yield context


@pytest.fixture
def videos(context):
    return few_shot_pool(context.dataset, "train").videos[:40]


def tokens(pixels):
    """Sixteen times as large as the pixels."""
    return (pixels.flatten(1) / 7).repeat(1, 4)


def features_of(context, videos):
    batches = context.source.in_batches(videos, 2)
    return torch.cat([clips.frozen("tokens", VIEW, tokens) for _, clips in batches])


@pytest.mark.parametrize("cell", [P2A | {"train.crop": "center"}, INCREMENTAL], ids=["p2a", "mean"])
def test_no_clip_is_touched_whose_features_are_cached(cell, new_store, monkeypatch):
    cell, touched = {"method.name": "nearest_mean"} | cell, []
    cell = {key: it for key, it in cell.items() if "p2a" in cell.values() or "train." not in key}
    run_here(first := new_store(), plan := plan_of(first, cell))
    for name in ("read", "prefetch"):
        monkeypatch.setattr(ClipStream, name, lambda _, videos, *rest: touched.extend(videos))
    assert {it.status for it in run_here(new_store(), plan).values()} == {"done"}
    assert touched == []


def test_the_next_batch_is_read_while_this_one_is_used(context, videos, monkeypatch):
    threads, read = [], ClipStream.read

    def watched(*arguments, **options):
        threads.append(threading.current_thread())
        return read(*arguments, **options)

    monkeypatch.setattr(ClipStream, "read", watched)
    queue = Upcoming()
    batches = [queue.add(context.source.clips(videos[at : at + 2])) for at in (0, 2, 4)]
    batches[0].pixels(VIEW)
    context.source.stream.background.submit(int).result()
    assert len(threads) == 2
    assert threading.current_thread() not in threads
    assert (
        batches[1]
        .pixels(VIEW)
        .equal(torch.from_numpy(read(context.source.stream, videos[2:4], VIEW)))
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_features_are_kept_in_the_precision_in_use_and_any_mix_of_hits_is_exact(
    context, videos, dtype, tmp_path
):
    expected = tokens(context.source.clips(videos).pixels(VIEW)).to(dtype).float()
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        for part in (slice(1, None, 3), slice(None), slice(None)):
            assert features_of(context, videos[part]).equal(expected[part])
    sizes = Counter(path.stat().st_size for path in (tmp_path / "cache").rglob("*"))
    largest = max(size for size, entries in sizes.items() if entries > 1 and size > 10_000)
    assert largest == pytest.approx(expected.shape[1] * dtype.itemsize, abs=100)


def test_features_are_computed_again_where_that_beats_reading_them(context, videos, monkeypatch):
    expected, get = features_of(context, videos), NodeCache.get
    assert features_of(context, videos).equal(expected)
    assert not context.source.features.recomputed
    reads = []

    def slow(cache, key, out=None):
        if "/tokens/" in key and not key.endswith("seconds"):
            reads.append(time.sleep(0.05))
        return get(cache, key, out)

    monkeypatch.setattr(NodeCache, "get", slow)
    assert features_of(context, videos).equal(expected)
    assert len(reads) <= len(videos) / 2


def test_reading_is_judged_though_every_batch_lacks_a_video(context, videos, monkeypatch):
    clips, get, features = context.source.clips, NodeCache.get, context.source.features
    features_of(context, videos[:2])

    def slow(cache, key, out=None):
        time.sleep(0.05 * ("/tokens/" in key and not key.endswith("seconds")))
        return get(cache, key, out)

    monkeypatch.setattr(NodeCache, "get", slow)
    for new in videos[2:10]:
        clips([videos[0], new]).frozen("tokens", VIEW, tokens)
    assert features.recomputed


def test_the_meter_tells_waiting_from_work(context, videos, monkeypatch):
    read = ClipStream.read
    context.source.stream.read(videos[:2], VIEW)
    monkeypatch.setattr(ClipStream, "read", lambda *it, **out: time.sleep(0.2) or read(*it, **out))
    context.source.clips(videos[:2]).pixels(VIEW)
    time.sleep(0.6)
    usage = context.source.speed.usage()
    assert usage.data_wait == pytest.approx(0.25, abs=0.1)
    assert usage.clips_per_second == pytest.approx(2.5, abs=0.6)


def test_status_explain_and_the_log_show_a_steps_usage(store, tmp_path):
    run_here(store, plan := plan_of(store, P2A))
    marker = read_marker(store, plan.runs[0].train_ids[0])
    assert marker.usage.clips_per_second >= 18 * 6 / marker.seconds
    for command in ("explain", "logs"):
        shown = call_vcl(command, marker.step_id, "--store", store.url).stdout
        assert marker.usage.description in " ".join(shown.split())
    status = call_vcl("status", write_sweep(tmp_path / "s.yaml", P2A), "--store", store.url)
    assert f"{marker.usage.clips_per_second:,.1f}" in status.stdout


def test_training_goes_on_while_a_checkpoint_is_uploaded(store, monkeypatch):
    ended, write, write_output = threading.Event(), Files.write, Attempt.write_output
    overlapped = []

    def held(files, path, content):
        if "/checkpoints/" in path:
            overlapped.append(ended.wait(20))
        write(files, path, content)

    monkeypatch.setattr(Files, "write", held)
    monkeypatch.setattr(Attempt, "write_output", lambda *it: ended.set() or write_output(*it))
    run_here(store, plan := plan_of(store, P2A | {"train.epochs": 1}))
    assert overlapped == [True]
    attempt = Attempt.of(store, read_marker(store, plan.runs[0].train_ids[0]))
    assert store.files.names(attempt.path("checkpoints")) == []


@pytest.mark.parametrize("method", ["prototype", "p2a"])
def test_eval_precision_shares_the_training_and_changes_features_by_rounding(store, method):
    cell = (P2A if method == "p2a" else {}) | {"method.name": method, "eval.episodes": 2}
    features, trainings = [], set()
    for precision in ("fp32", "bf16"):
        plan = plan_of(store, cell | {"eval.precision": precision, "eval.save_features": True})
        run_here(store, plan)
        trainings.add(tuple(plan.runs[0].train_ids))
        table = table_of(store, plan.runs[0].evaluations[0].id, "features")
        features.append(table["feature"].to_torch())
    assert len(trainings) == 1
    assert 1e-4 < (features[0] - features[1]).norm() / features[0].norm() < 0.03


@pytest.mark.slow
def test_compiled_blocks_give_the_same_features_and_gradients(context, videos, monkeypatch):
    from vcl.backbones import blocks

    # Torch's own back end needs a minute and a C++ compiler.
    compiled = torch.compile(blocks.run_block, backend="eager", fullgraph=True)
    monkeypatch.setattr(blocks, "_compiled_block", lambda: compiled)
    tower, found = context.backbone.image, []
    pixels = context.source.clips(videos[:1]).pixels(VIEW)[0]
    for is_compiled in (False, True):
        monkeypatch.setattr(tower, "compiled", is_compiled)
        prompts = torch.ones(2, 1, tower.width).cumsum(-1).sin().requires_grad_()
        features = tower(pixels, prompts=prompts)
        found.append([features, *torch.autograd.grad(features[:, 0].sum(), prompts)])
    torch.testing.assert_close(*found)
