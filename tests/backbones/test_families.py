"""Every family's towers against its own library's forward pass."""

import copy

import pytest
import safetensors.torch
import torch
import transformers
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from tests.backbones.small_models import (
    ALIGNED,
    DEPTH,
    FAMILIES,
    SIGLIP,
    SIZE,
    WIDTH,
    ByTimm,
    ByTransformers,
    by_its_library,
    random_pixels,
)
from vcl.backbones.loading import load_backbone
from vcl.backbones.transformers.spec import VISION_DEFAULTS
from vcl.config.settings import BackboneSettings

TEXTS = ["a photo of Brush hair", "run", "pushing something so that it slightly moves " * 20]
PIXELS = random_pixels(2, SIZE)
every_family = pytest.mark.parametrize("family", FAMILIES)


def load(name, size=SIZE):
    return load_backbone(BackboneSettings(name=str(name)), size)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


def blocks_of(model):
    """The library's image blocks."""
    model = getattr(model, "vision_model", model)
    return next(it for it in model.modules() if isinstance(it, nn.ModuleList | nn.Sequential))


@pytest.mark.parametrize("size", [SIZE, 24])
@every_family
@torch.no_grad()
def test_features_equal_the_librarys(small, family, size):
    ours, theirs = load(small(family), size), by_its_library(family, small(family), size)
    pixels = random_pixels(2, size)
    close(ours.image(pixels), theirs.image(pixels))
    assert ours.image(pixels).shape[1] == ours.image.feature_width
    assert ours.aligned == (family in ALIGNED)
    if ours.aligned:
        close(ours.text(TEXTS), theirs.text(TEXTS))
        assert ours.logit_scale == pytest.approx(theirs.model.logit_scale.exp().item())


@every_family
def test_no_weight_is_repeated_for_each_token(small, family):
    """On a CPU in bf16 each repeat is a copy, which can take a quarter of an update."""
    repeated = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            if operation is torch.ops.aten.bmm.default:
                repeated.extend(it.shape for it in arguments if it.stride(0) == 0)
            return operation(*arguments, **options or {})

    image = load(small(family)).image
    with Watch(), torch.autocast("cpu", torch.bfloat16):
        image(PIXELS)
    assert repeated == []


@pytest.mark.parametrize("family", ["siglip", "timm-attention-pooled"])
def test_training_through_the_pooling_makes_no_outer_product(small, family):
    """On a GPU, torch compiles a kernel for one, and a node may have no C compiler."""
    inner_sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            if operation is torch.ops.aten.bmm.default:
                inner_sizes.append(arguments[0].shape[-1])
            return operation(*arguments, **options or {})

    image, prompts = load(small(family)).image, torch.randn(2, 1, WIDTH, requires_grad=True)
    with Watch():
        image(PIXELS, prompts=prompts).square().sum().backward()
    assert prompts.grad.any()
    assert 1 not in inner_sizes


@pytest.mark.parametrize("family", ALIGNED)
@torch.no_grad()
def test_a_classifier_is_an_image_model_that_gives_what_its_last_layer_reads(
    small, family, tmp_path
):
    classifier = transformers.AutoModelForImageClassification.from_pretrained(small(family))
    processor = transformers.AutoImageProcessor.from_pretrained(small(family))
    for part in (classifier, processor):
        part.save_pretrained(tmp_path)
    options = {"max_num_patches": 16} if family == "siglip2" else {"do_center_crop": False}
    inputs = processor(list(PIXELS.numpy()), do_resize=False, return_tensors="pt", **options)
    classifier.classifier, ours = nn.Identity(), load(tmp_path)
    close(ours.image(PIXELS), classifier(**inputs).logits)
    assert not ours.aligned


@pytest.mark.parametrize(
    "name",
    [
        "timm/resnet18.a1_in1k",
        pytest.param(SIGLIP, marks=pytest.mark.slow),
        pytest.param("google/vit-base-patch16-224", marks=pytest.mark.slow),
        pytest.param("facebook/dinov2-small", marks=pytest.mark.slow),
    ],
)
@torch.no_grad()
def test_real_weights_give_the_librarys_features(name):
    theirs = ByTimm(f"hf-hub:{name}") if name.startswith("timm/") else ByTransformers(name)
    ours, pixels = load(name, 224), random_pixels(1, 224)
    close(ours.image(pixels), theirs.image(pixels))
    if name == SIGLIP:
        close(ours.text(TEXTS[:2]), theirs.text(TEXTS[:2]))


@every_family
@torch.no_grad()
def test_prompts_are_tokens_of_the_librarys_blocks_and_are_not_pooled(small, family):
    theirs, prompts = by_its_library(family, small(family), SIZE), torch.randn(2, 3, WIDTH)
    plain, blocks = theirs.image(PIXELS), blocks_of(theirs.model)
    if family == "siglip2":
        # Its mask has a fixed length, so the prompts stand where the padding was.
        def add(_, arguments):
            tokens = arguments[0].clone()
            tokens[:, 16:19] = prompts
            return tokens, (torch.arange(64) < 19).view(1, 1, 1, -1)

        blocks[0].register_forward_pre_hook(add)
        for block in blocks[1:]:
            block.register_forward_pre_hook(lambda _, it: (it[0], add(_, it)[1]))
    else:
        blocks[0].register_forward_pre_hook(lambda _, it: (torch.cat([it[0], prompts], 1), *it[1:]))
        blocks[-1].register_forward_hook(lambda _, __, tokens: tokens[:, :-3])
    prompted = load(small(family)).image(PIXELS, prompts=prompts)
    close(prompted, theirs.image(PIXELS))
    assert not torch.allclose(prompted, plain, atol=1e-3)


@every_family
@torch.no_grad()
def test_a_prefix_in_the_last_block_equals_prompts_that_enter_there(small, family):
    image, last = load(small(family)).image, DEPTH - 1
    block, prompts = image.blocks[last], torch.randn(2, 3, WIDTH)
    qkv = nn.functional.linear(block.ln_1(prompts), image.qkv_weight(last), block.attn.in_proj_bias)
    tokens = image.lower(image.embed(PIXELS), last)
    prefixed = image(PIXELS, prefixes={last: qkv.chunk(3, dim=-1)[1:]})
    close(prefixed, image.features(tokens, start=last, prompts=prompts))
    assert not torch.allclose(prefixed, image(PIXELS), atol=1e-3)


@every_family
@torch.no_grad()
def test_adapters_above_cached_blocks_act_as_a_change_of_the_weights(small, family):
    backbone = load(small(family))
    adapters = {block: nn.Linear(WIDTH, 3 * WIDTH, bias=False) for block in range(1, DEPTH)}

    def merged(tower):
        tower = copy.deepcopy(tower).requires_grad_()
        for block, adapter in adapters.items():
            tower.qkv_weight(block).add_(adapter.weight)
        return tower

    image = backbone.image
    cached = image.lower(image.embed(PIXELS), 1)
    close(image.features(cached, start=1, adapters=adapters), merged(image)(PIXELS))
    assert cached.shape[1] == image.leading_tokens + 16
    if backbone.aligned:
        close(backbone.text(TEXTS, adapters), merged(backbone.text)(TEXTS))


@every_family
def test_a_deep_copy_trains_in_every_weight_and_can_be_saved(small, family):
    image = load(small(family)).image
    before, trained = image(PIXELS), copy.deepcopy(image).requires_grad_()
    (trained(PIXELS) @ torch.randn(image.feature_width)).sum().backward()
    assert [name for name, it in trained.named_parameters() if not it.grad.any()] == []
    torch.optim.SGD(trained.parameters(), lr=0.1).step()
    restored = copy.deepcopy(image)
    restored.load_state_dict(safetensors.torch.load(safetensors.torch.save(trained.state_dict())))
    close(restored(PIXELS), trained(PIXELS))
    assert torch.equal(image(PIXELS), before)


def test_a_resnet_says_that_it_has_no_blocks():
    image = load("timm/resnet18.a1_in1k", 224).image
    with pytest.raises(ValueError, match=r'has no prompts.*needs=\["vit"\]'):
        image(random_pixels(1, 224), prompts=torch.zeros(1, 1, 8))
    with pytest.raises(AttributeError, match="gives only features, so it has no `lower`"):
        image.lower  # noqa: B018


@pytest.mark.parametrize("family", VISION_DEFAULTS)
def test_planning_assumes_the_defaults_that_transformers_has(family):
    config = transformers.AutoConfig.for_model(family)
    vision = getattr(config, "vision_config", config)
    assert {key: getattr(vision, key) for key in VISION_DEFAULTS[family]} == VISION_DEFAULTS[family]
