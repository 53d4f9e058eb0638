"""Our forward pass against open_clip's, and against attention written out by hand."""

import copy

import open_clip
import pytest
import torch
from torch import nn

from vcl.backbones import text_tower
from vcl.backbones.backbone import Backbone
from vcl.backbones.open_clip.model import towers_of

MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)
WIDTH, DEPTH = 32, 3
TEXTS = ["a ball", "two boxes sliding to the left", "a ball", "", "é 漢字 " * 40]


@pytest.fixture
def clip():
    torch.manual_seed(0)
    blocks = {"width": WIDTH, "layers": DEPTH, "ls_init_value": 0.7}
    clip = open_clip.CLIP(
        24,
        vision_cfg=blocks | {"image_size": 16, "patch_size": 4, "head_width": 8},
        text_cfg=blocks | {"heads": 4, "context_length": 16},
    )
    with torch.no_grad():  # Biases start at zero, which would hide their being left out.
        for weight in clip.parameters():
            weight += 0.05 * torch.randn_like(weight)
    return clip.eval()


@pytest.fixture
def backbone(clip):
    return Backbone(towers_of(clip, MEAN, STD))


@pytest.fixture
def pixels():
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (3, 16, 16, 3), dtype=torch.uint8, generator=generator)


def normalise(pixels):
    return ((pixels / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)


def tokenize(texts):
    return open_clip.tokenize(texts, context_length=16)


def linear_adapters(*blocks):
    return {block: nn.Linear(WIDTH, 3 * WIDTH, bias=False) for block in blocks}


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-4)


def test_plain_towers_equal_open_clips(clip, backbone, pixels):
    close(backbone.image(pixels), clip.encode_image(normalise(pixels)))
    close(backbone.image(pixels.float()), backbone.image(pixels))
    close(backbone.text(TEXTS), clip.encode_text(tokenize(TEXTS)))
    assert backbone.text([]).shape == (0, 24)


@pytest.mark.parametrize("split", range(DEPTH + 1))
def test_the_image_tower_can_be_cut_at_any_block(backbone, pixels, split):
    image = backbone.image
    assert torch.allclose(
        image.features(image.lower(image.embed(pixels), split), start=split),
        image(pixels),
        atol=1e-5,
    )


@pytest.mark.parametrize("blocks", [(0,), (1, 2), (2,)])
@pytest.mark.parametrize("tower", ["image", "text"])
def test_adapters_act_and_learn_as_a_change_of_the_weights(clip, backbone, pixels, tower, blocks):
    adapters, merged = linear_adapters(*blocks), copy.deepcopy(clip).requires_grad_()
    transformer = merged.visual.transformer if tower == "image" else merged.transformer
    weights = [transformer.resblocks[block].attn.in_proj_weight for block in blocks]
    with torch.no_grad():
        for weight, adapter in zip(weights, adapters.values(), strict=True):
            weight += adapter.weight
    if tower == "image":
        ours = backbone.image(pixels, adapters=adapters)
        theirs = merged.encode_image(normalise(pixels))
    else:
        ours, theirs = backbone.text(TEXTS, adapters), merged.encode_text(tokenize(TEXTS))
    close(ours, theirs)
    (ours.square().mean() + theirs.square().mean()).backward()
    for weight, adapter in zip(weights, adapters.values(), strict=True):
        close(adapter.weight.grad, weight.grad)
        assert all(part.abs().max() > 0 for part in adapter.weight.grad.chunk(3))


def test_prompts_are_further_input_tokens(clip, backbone, pixels):
    prompts = torch.randn(3, 2, WIDTH)
    tokens = torch.cat([clip.visual._embeds(normalise(pixels)), prompts], dim=1)
    expected = clip.visual.ln_post(clip.visual.transformer(tokens)[:, 0]) @ clip.visual.proj
    close(backbone.image(pixels, prompts=prompts), expected)


def test_prefixes_are_further_keys_and_values(clip, backbone, pixels):
    prefixes = {block: tuple(torch.randn(2, 3, 5, WIDTH)) for block in (0, DEPTH - 1)}
    x = clip.visual._embeds(normalise(pixels))
    for index, block in enumerate(clip.visual.transformer.resblocks):
        q, k, v = (block.ln_1(x) @ block.attn.in_proj_weight.T + block.attn.in_proj_bias).chunk(
            3, 2
        )
        if index in prefixes:
            k, v = torch.cat([k, prefixes[index][0]], 1), torch.cat([v, prefixes[index][1]], 1)
        heads = [
            (q[..., head] @ k[..., head].mT / 8**0.5).softmax(-1) @ v[..., head]
            for head in torch.arange(WIDTH).split(8)
        ]
        x = x + block.ls_1(block.attn.out_proj(torch.cat(heads, -1)))
        x = x + block.ls_2(block.mlp(block.ln_2(x)))
    expected = clip.visual.ln_post(x[:, 0]) @ clip.visual.proj
    close(backbone.image(pixels, prefixes=prefixes), expected)


def test_checkpointing_keeps_less_and_changes_no_gradient(backbone, pixels):
    adapter = nn.Sequential(nn.Dropout(0.25), nn.Linear(WIDTH, 3 * WIDTH))
    prompts = torch.randn(3, 2, WIDTH, requires_grad=True)

    def run(checkpointing):
        backbone.image.checkpointing, kept = checkpointing, []
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: (kept.append(tensor.numel()), tensor)[1], lambda tensor: tensor
        ):
            features = backbone.image(pixels, prompts=prompts, adapters={1: adapter})
        return torch.autograd.grad(features.sum(), [prompts, adapter[1].weight]), sum(kept)

    (plain, kept_plain), (recomputed, kept_recomputed) = run(False), run(True)
    assert all(map(torch.equal, plain, recomputed))
    assert kept_recomputed < kept_plain / 4


def test_the_last_block_computes_one_token(backbone, pixels):
    lengths = []
    for block in backbone.image.blocks:
        block.ln_2.register_forward_hook(lambda _, inputs, __: lengths.append(inputs[0].shape[1]))
    backbone.image(pixels)
    assert lengths == [17, 17, 1]


def test_bf16_autocast_stays_near_fp32(backbone, pixels):
    options = {
        "prompts": torch.randn(3, 2, WIDTH),
        "prefixes": {0: tuple(torch.randn(2, 3, 5, WIDTH))},
        "adapters": linear_adapters(2),
    }
    with torch.autocast("cpu", torch.bfloat16):
        low = backbone.image(pixels, **options)
    assert torch.cosine_similarity(low.float(), backbone.image(pixels, **options)).min() > 0.999


def test_what_would_be_ignored_is_refused(backbone, pixels):
    with pytest.raises(ValueError, match=r"Blocks \[0, 3\] .* only blocks 1 to 2 run"):
        backbone.image(pixels, start=1, adapters=linear_adapters(0, 1, 3))
    with pytest.raises(ValueError, match=r"shape \(N, 16, 16, 3\), not \(3, 3, 16, 16\)"):
        backbone.image(pixels.permute(0, 3, 1, 2))


@pytest.mark.parametrize("blocks", [(), (1, 2)])
def test_text_features_do_not_depend_on_earlier_calls(backbone, blocks):
    adapters, fresh = linear_adapters(*blocks), copy.deepcopy(backbone.text)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        backbone.text([*TEXTS[:2], "a much longer text than either of the two"], adapters)
    backbone.text(TEXTS, linear_adapters(2))
    backbone.text(TEXTS[:1], adapters).detach().zero_()
    assert torch.equal(backbone.text(TEXTS, adapters), fresh(TEXTS, adapters))


def test_frozen_text_blocks_run_once_a_text_until_it_is_forgotten(backbone, monkeypatch):
    monkeypatch.setattr(text_tower, "MEMO_SIZE", 2)
    shapes, adapters = [], linear_adapters(1)
    backbone.text.blocks[0].ln_2.register_forward_hook(
        lambda _, x, __: shapes.append(x[0].shape[:2])
    )
    for texts in (["one", "two balls", "one"], ["one"], ["a b c"], ["one"], ["two balls"]):
        backbone.text(texts, adapters)
    assert shapes == [(1, 3), (1, 4), (1, 5), (1, 4)]


def test_a_deep_copy_trains_and_leaves_the_backbone_alone(backbone, pixels):
    for tower, inputs in [(backbone.image, pixels), (backbone.text, TEXTS)]:
        before = tower(inputs)
        trained = copy.deepcopy(tower).requires_grad_()
        trained(inputs).square().mean().backward()
        assert all(weight.grad is not None for weight in trained.parameters())
        torch.optim.SGD(trained.parameters(), lr=0.1).step()
        assert not torch.allclose(trained.requires_grad_(False)(inputs), before)
        assert torch.equal(tower(inputs), before)


def test_the_backbone_stays_frozen_when_its_owner_trains(backbone):
    nn.ModuleList([backbone, backbone.image, backbone.text]).train()
    assert not any(module.training for module in backbone.modules())
    assert not any(weight.requires_grad for weight in backbone.parameters())


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu(backbone, pixels):
    adapters = linear_adapters(1, 2)
    expected = backbone.image(pixels, adapters=adapters), backbone.text(TEXTS, adapters)
    nn.ModuleList([backbone, *adapters.values()]).cuda()
    actual = backbone.image(pixels, adapters=adapters), backbone.text(TEXTS, adapters)
    torch.testing.assert_close(actual, expected, atol=1e-2, rtol=1e-2, check_device=False)
