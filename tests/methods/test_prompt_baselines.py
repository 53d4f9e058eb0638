"""How L2P, CODA-Prompt and PIVOT choose a video's prompts, against one video at a time."""

import pytest
import torch

from tests.methods.harness import resolve
from tests.methods.incremental.builders import begin, build, videos
from vcl.errors import InputError
from vcl.methods.coda_prompt.model import orthogonal_rows
from vcl.methods.registry import Registry


def cosine(a, b):
    return float(a @ b / (a.norm() * b.norm()))


def started(name, settings=()):
    """The method in its second task, and a held-out video of each class with its pixels."""
    method = build(name, settings).eval().requires_grad_(False)
    begin(method, 1)
    clips = videos(method, "val", range(0, 18, 3)).clips
    return method, clips, clips.pixels(method.view)


def test_each_video_picks_its_own_nearest_keys_in_l2p():
    method, clips, pixels = started("l2p", {"method.top_k": 2})
    tower = method.backbone.image
    method.keys[:6] = torch.stack([tower(frames).mean(0) for frames in pixels])
    features, similarities = method.encode(clips)
    for video, frames in enumerate(pixels):
        nearness = [cosine(tower(frames).mean(0), key) for key in method.keys]
        first, second = sorted(range(10), key=nearness.__getitem__, reverse=True)[:2]
        assert first == video
        prompt = torch.cat([method.pool[first], method.pool[second]])
        torch.testing.assert_close(features[video], tower(frames, prompts=prompt[None]).mean(0))
        assert similarities[video].tolist() == pytest.approx([1, nearness[second]], abs=1e-5)


def test_coda_prompt_mixes_the_components_of_the_tasks_seen():
    method, clips, pixels = started(
        "coda_prompt", {"method.components": 7, "method.prompted_blocks": 2, "tasks.count": 3}
    )
    tower = method.backbone.image
    for part in (method.prompts, method.keys, method.attention):
        for of_task in part:
            of_task.normal_()
    features = method.predict(clips, seen=4).features
    for video, frames in enumerate(pixels):
        query, prefixes = tower(frames).mean(0), {}
        for block in range(2):
            mixed = sum(
                cosine(query * method.attention[task][block, m], method.keys[task][block, m])
                * method.prompts[task][block, m].view(8, -1)
                for task in range(2)
                for m in range(2)
            ).expand(len(frames), -1, -1)
            prefixes[block] = (mixed[:, :4], mixed[:, 4:])
        expected = tower(frames, prefixes=prefixes).mean(0)
        torch.testing.assert_close(features[video], expected, atol=1e-4, rtol=0)


def test_new_components_are_orthonormal_and_orthogonal_to_earlier_ones():
    torch.manual_seed(0)
    earlier = torch.randn(2, 3, 8)
    rows = orthogonal_rows(earlier, 4)
    torch.testing.assert_close(rows @ rows.mT, torch.eye(4).expand(2, 4, 4))
    torch.testing.assert_close(rows @ earlier.mT, torch.zeros(2, 4, 3))


@pytest.mark.parametrize(("earlier", "count"), [(0, 9), (7, 3)])
def test_more_components_than_dimensions_still_start(earlier, count):
    rows = orthogonal_rows(torch.randn(1, earlier, 4), count)[0]
    assert len(rows) == count
    torch.testing.assert_close(rows[-3:] @ rows[-3:].T, torch.eye(3))


def test_the_nearest_seen_class_name_picks_the_task_in_pivot():
    method, clips, pixels = started("pivot")
    tower = method.backbone.image
    method.names[:] = torch.cat([method.transformer(tower(frames)[None]) for frames in pixels])
    prediction, tasks = method.predict(clips, seen=4), []
    for video, frames in enumerate(pixels):
        nearness = [cosine(method.names[video], name) for name in method.names[:4]]
        tasks.append(task := nearness.index(max(nearness)) // 2)
        prompted = tower(frames, prompts=method.spatial_prompts[task][None])
        feature = method.transformer(prompted[None], method.temporal_prompts[task][None])[0]
        scores = [16 * cosine(feature, name) for name in method.names[:4]]
        assert prediction.scores[video].tolist() == pytest.approx(scores, abs=1e-4)
    assert tasks[:4] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("l2p", "method.top_k", 11, "pool_size is 10. Use 10 or fewer"),
        ("coda_prompt", "method.components", 1, "tasks needs one"),
    ],
)
def test_settings_that_do_not_fit_are_refused(name, key, value, message):
    with pytest.raises(InputError, match=message):
        Registry().spec(name).check(resolve({"method.name": name, key: value}))
