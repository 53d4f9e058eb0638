"""Every source reads a checkpoint whole, in the forms that people save, or says why not."""

import argparse
import json
import shutil

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from timm.models import save_for_hf

from tests.backbones.saved_forms import PIXELS, edit_json, features, pickled, prefixed, shifted
from tests.backbones.small_models import ByTimm
from vcl.backbones.catalog import Catalog
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError

EXTRA = torch.ones(4, 4)
OPTIMIZER = {"state": {0: {"exp_avg": EXTRA}}, "param_groups": [{"lr": 0.1}]}
WHOLE = {
    "distributed": lambda state: prefixed("module.", state),
    "compiled": lambda state: {"model_state_dict": prefixed("_orig_mod.module.", state)},
    "compiled blocks": lambda state: {
        name.replace(".1.", ".1._orig_mod."): tensor for name, tensor in state.items()
    },
    "lightning": lambda state: {
        "state_dict": prefixed("net.encoder.", state) | {"net.cls_head.0.weight": EXTRA},
        "optimizer_states": [OPTIMIZER],
    },
    "training script": lambda state: {
        "anything": state,
        "optimizer": OPTIMIZER,
        "args": argparse.Namespace(lr=0.1),
        "best": np.float64(0.9),
        "last": torch.tensor(0.8),
    },
    "average alone": lambda state: prefixed("module.", state) | {"n_averaged": torch.tensor(3)},
    "equal average": lambda state: state | prefixed("ema.", state),
}
REFUSED = {
    "no tensor named": lambda state: dict([*state.items()][:-3][1:]),
    "no place for .*lora_A.* Merge the LoRA": lambda state: state | {f"{max(state)}.lora_A": EXTRA},
    "no place for registers": lambda state: state | {"registers": EXTRA},
    "no place for prompts": lambda state: prefixed("backbone.", state) | {"prompts": EXTRA},
    "no place for adapters.fc.weight": lambda state: {
        "model": state,
        "adapters": {"fc.weight": EXTRA},
    },
    "two sets of weights, under model.* and under model_ema": lambda state: {
        "model": state,
        "model_ema": shifted(state),
    },
    "two sets of weights, under .* and under ema": lambda state: (
        state | prefixed("ema.", shifted(state))
    ),
    "wrong shape": lambda state: {
        name: tensor[..., :2, :2] if tensor.ndim == 4 else tensor for name, tensor in state.items()
    },
    "without quantisation": lambda state: {
        name: tensor.char() if tensor.ndim == 4 else tensor for name, tensor in state.items()
    },
}


@pytest.fixture(params=["vit", "timm-class-token", "tiny"])
def saved_as(request, small, tmp_path):
    """Gives the features of a folder or a file, saved in a form."""

    def folder(form):
        original = small(request.param)
        return features(pickled(original, tmp_path / "model", form) if form else original)

    def file(form):
        if form:
            torch.save(form(load_file(TINY_WEIGHTS)), tmp_path / "last.ckpt")
        return features("tiny", form and tmp_path / "last.ckpt")

    return file if request.param == "tiny" else folder


@pytest.mark.parametrize("form", WHOLE)
def test_a_wrapped_checkpoint_gives_the_plain_ones_features(saved_as, form):
    assert torch.equal(saved_as(WHOLE[form]), saved_as(None))


@pytest.mark.parametrize("message", REFUSED)
def test_a_checkpoint_that_is_not_the_model_alone_is_refused(saved_as, message):
    with pytest.raises(InputError, match=message):
        saved_as(REFUSED[message])


def test_a_layer_of_the_tower_is_no_classifier_whatever_its_name(small, tmp_path):
    normed = pickled(
        small("timm-class-token"), tmp_path / "a", lambda state: state | {"fc_norm.bias": EXTRA}
    )
    with pytest.raises(InputError, match=r"no place for fc_norm\.bias"):
        features(normed)


def test_a_resnet_is_pooled_as_it_was_trained_and_its_blocks_are_not_taken_for_it(tmp_path):
    model = timm.create_model("test_resnet", global_pool="max")
    save_for_hf(model, tmp_path / "whole", safe_serialization=True)
    expected = ByTimm(f"local-dir:{tmp_path / 'whole'}").image(PIXELS)
    folder = pickled(tmp_path / "whole", tmp_path / "wrapped", WHOLE["lightning"])
    edit_json(folder / "config.json", model_args={})
    torch.testing.assert_close(features(folder), expected)


def test_timms_earlier_layouts_are_converted(small, tmp_path):
    def as_dinov2_has_it(state):
        positions = torch.cat([torch.zeros_like(state["cls_token"]), state.pop("pos_embed")], dim=1)
        registers = state.pop("reg_token")
        return state | {"register_tokens": registers, "pos_embed": positions, "mask_token": EXTRA}

    original = small("timm-registers")
    assert torch.equal(
        features(pickled(original, tmp_path / "a", as_dinov2_has_it)), features(original)
    )


def describe(folder):
    return Catalog().describe(BackboneSettings(name=str(folder)))


def save_shards(state, folder):
    shards = {f"model-{n}-of-2.safetensors": [*state][n::2] for n in (0, 1)}
    for file, names in shards.items():
        save_file({name: state[name] for name in names}, folder / file)
    index = {"weight_map": {name: file for file, names in shards.items() for name in names}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def save_pickle(state, folder):
    torch.save(state, folder / "pytorch_model.bin")


@pytest.mark.parametrize("save_again", [save_shards, save_pickle])
def test_a_second_set_of_weights_is_refused_at_planning_unless_it_is_the_same(
    small, tmp_path, save_again
):
    folder = shutil.copytree(small("vit"), tmp_path / "model")
    state = load_file(folder / "model.safetensors")
    save_again(state, folder)
    assert torch.equal(features(folder), features(small("vit")))
    save_again(state | shifted({max(state): state[max(state)]}), folder)
    with pytest.raises(InputError, match=r"two sets of weights, in model\.safetensors and in"):
        describe(folder)


@pytest.mark.parametrize("family", ["vit", "timm-class-token"])
def test_shards_are_those_that_the_index_names(small, tmp_path, family):
    folder = shutil.copytree(small(family), tmp_path / "model")
    state = load_file((folder / "model.safetensors").rename(tmp_path / "whole"))
    save_shards(state, folder)
    save_file(shifted(state), folder / "model-3-of-3.safetensors")
    assert torch.equal(features(folder), features(small(family)))
    (folder / "model-1-of-2.safetensors").unlink()
    with pytest.raises(InputError, match="lacks the shard model-1-of-2"):
        describe(folder)


def with_processor(original, folder, processor):
    processor.save_pretrained(shutil.copytree(original, folder))
    return features(folder)


@pytest.mark.parametrize(
    "options",
    [
        {"do_rescale": False},
        {"rescale_factor": 1.0},
        {"do_rescale": False, "image_mean": [127.5] * 3, "image_std": [127.5] * 3},
        {"rescale_factor": 1 / 127.5, "image_mean": [1] * 3, "image_std": [1] * 3},
    ],
)
def test_processors_that_mean_the_same_give_the_same_features(small, tmp_path, options):
    usual, other = transformers.ViTImageProcessor(), transformers.ViTImageProcessor(**options)
    expected = with_processor(small("vit"), tmp_path / "usual", usual)
    torch.testing.assert_close(with_processor(small("vit"), tmp_path / "other", other), expected)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("ViT", {"do_rescale": False, "do_normalize": False}, "do_rescale.* do not say what range"),
        ("ViT", {"image_mean": [127.5] * 3}, "image_mean do not say what range"),
        ("MobileViT", {}, "does more to a pixel"),
        ("EfficientNet", {"include_top": True}, "does more to a pixel"),
    ],
)
def test_a_processor_that_vcl_cannot_follow_is_refused(small, tmp_path, kind, options, message):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**options)
    with pytest.raises(InputError, match=message):
        with_processor(small("vit"), tmp_path / "model", processor)
