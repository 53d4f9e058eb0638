"""PEFT adapters against the models that peft merges."""

import os
import shutil

import peft
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.backbones.saved_forms import PIXELS, edit_json, features
from tests.backbones.small_models import save_small
from tests.backbones.test_names import FIRST, SECOND, on_a_new_node, publish, step_on
from vcl.backbones.catalog import Catalog
from vcl.errors import InputError
from vcl.inference.backbone_files import export_backbone
from vcl.tune.visibility import share_models

CLASSIFIER, PLAIN = transformers.AutoModelForImageClassification, transformers.AutoModel


def lora(**options):
    options = {"target_modules": ["q_proj", "v_proj"], "lora_alpha": 6} | options
    return peft.LoraConfig(r=2, **options)


@torch.no_grad()
def tune(base, folder, config, kind=CLASSIFIER):
    """Saves the adapter alone in `folder`, and returns the merged model's features."""
    torch.manual_seed(0)
    if kind is timm:
        model = timm.create_model(f"local-dir:{base}", pretrained=True)
    else:
        model = kind.from_pretrained(base)
    tuned = peft.get_peft_model(model, config)
    for weight in filter(lambda weight: weight.requires_grad, tuned.parameters()):
        weight += 0.1 * torch.randn_like(weight)
    tuned.save_pretrained(folder, save_embedding_layers=False)
    merged, model = shutil.copytree(base, folder.with_name("merged")), tuned.merge_and_unload()
    if kind is timm:
        save_file(model.state_dict(), merged / "model.safetensors")
    else:
        model.save_pretrained(merged)
    return features(merged)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "kind", "config"),
    [
        ("vit", CLASSIFIER, lora(modules_to_save=["classifier", "vit.layernorm"], bias="all")),
        ("vit", CLASSIFIER, lora(target_modules=r"vit\.layers\.1\..*proj", use_rslora=True)),
        ("vit", PLAIN, lora(target_modules="all-linear", alpha_pattern={"fc1": 1})),
        ("dinov2", PLAIN, lora(target_modules=["q_proj", "up_proj"], use_dora=True)),
        ("clip", PLAIN, peft.LoHaConfig(r=2, target_modules=["k_proj"])),
        ("siglip", CLASSIFIER, lora()),
        ("timm-class-token", timm, lora(target_modules=["qkv"], modules_to_save=["head"])),
    ],
)
def test_an_adapter_beside_its_base_is_merged_and_counts_in_the_id(
    small, store, tmp_path, family, kind, config
):
    folder = shutil.copytree(small(family), tmp_path / "tuned")
    expected = tune(small(family), folder, config, kind)
    close(features(folder), expected)
    assert not torch.allclose(expected, features(small(family)), atol=1e-3)
    assert step_on(folder, store).id != step_on(small(family), store).id


def test_an_adapter_with_the_layer_names_of_transformers_4_is_merged(small, tmp_path):
    expected = tune(small("vit"), folder := tmp_path / "adapter", lora())

    def earlier(name):
        name = name.replace("q_proj", "attention.query").replace("v_proj", "attention.value")
        return name.replace("layers.", "encoder.layer.")

    state = load_file(file := folder / "adapter_model.safetensors")
    file.unlink()
    torch.save({earlier(name): state[name] for name in state}, file.with_suffix(".bin"))
    edit_json(folder / "adapter_config.json", target_modules=["query", "value"])
    close(features(folder), expected)


def test_an_adapter_alone_is_run_shared_and_exported_with_its_base(small, store, tmp_path):
    base = shutil.copytree(small("vit"), tmp_path / "models/base")
    expected = tune(base, folder := tmp_path / "runs/adapter", lora())
    edit_json(folder / "adapter_config.json", base_model_name_or_path="models/base")
    step, catalog = step_on(folder, store), Catalog(store)
    close(on_a_new_node(step, store).image(PIXELS), expected)
    for name, content in export_backbone(step, catalog).files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    share_models([step], catalog, store, from_hub=False)
    catalog.record()

    save_small("vit", base, seed=1)
    assert step_on(folder, store).id != step.id
    shutil.rmtree(base)
    shutil.rmtree(folder)
    close(on_a_new_node(step, store).image(PIXELS), expected)
    close(features(tmp_path / "backbone"), expected)


def test_an_adapter_on_the_hub_is_held_to_its_bases_commit(small, hub_cache, store, tmp_path):
    expected = tune(small("vit"), folder := tmp_path / "adapter", lora())
    edit_json(folder / "adapter_config.json", base_model_name_or_path="lab/model")
    publish(hub_cache, small("vit"), FIRST)
    publish(hub_cache, folder, SECOND, "lab/adapter")
    step = step_on("lab/adapter", store)
    assert step.weights == f"lab/adapter@{SECOND}+lab/model@{FIRST}"
    close(on_a_new_node(step, store).image(PIXELS), expected)


def configured(**changes):
    return lambda folder: edit_json(folder / "adapter_config.json", **changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (configured(base_model_name_or_path=None), "is a PEFT adapter.* empty.* merge_and_unload"),
        (configured(base_model_name_or_path="/no/base"), "cannot find its base model.* /no/base"),
        (configured(target_modules=["q_proj"]), "no place for layers.0.attention.v_proj.lora_A"),
        (configured(target_modules=["q_proj", "v_proj", "fc1"]), "no tensor named layers.0.mlp"),
        (configured(r=3), "wrong shape"),
        (lambda folder: os.remove(folder / "adapter_config.json"), "has no adapter_config.json"),
        (lambda folder: os.remove(folder / "adapter_model.safetensors"), "has no adapter_model"),
    ],
)
def test_an_adapter_that_cannot_be_merged_whole_is_refused(small, tmp_path, damage, message):
    tune(small("vit"), folder := tmp_path / "adapter", lora())
    damage(folder)
    with pytest.raises(InputError, match=message):
        features(folder)
