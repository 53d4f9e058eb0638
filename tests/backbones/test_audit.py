"""Which results and exports of the releases that loaded loosely can stand."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

import vcl
from tests.backbones.saved_forms import edit_json, pickled, prefixed, shifted
from tests.backbones.test_names import CELL, FIRST, publish, step_on
from tests.methods.harness import plan_of
from tests.report.sweeps import finish_step
from vcl.backbones import audit, copies
from vcl.backbones.audit import audit_backbone
from vcl.backbones.catalog import RECORD, RECORDS, Catalog
from vcl.backbones.misreading import misreading
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError
from vcl.inference.backbone_files import export_backbone, find_backbone
from vcl.inference.folder import WEIGHTS, ExportedModel
from vcl.planning.stored import store_plan


@pytest.fixture
def in_process(monkeypatch):
    """Saves the child's seconds of imports."""
    monkeypatch.setattr(audit, "_ask_child", misreading)


def earlier_step(name, store):
    """As the second release planned and recorded it."""
    step, catalog = step_on(name, store), Catalog(store)
    catalog.of_step(step)
    catalog.record()
    for file in store.files.names(RECORDS):
        info = store.read(f"{RECORDS}/{file}", RECORD.validate_json)
        store.files.write(f"{RECORDS}/{file}", RECORD.dump_json(info, exclude={"strict", "base"}))
    return step


def add_adapter(folder):
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    (folder / "adapter_model.safetensors").write_bytes(b"")


def add_later_weights(folder):
    torch.save(shifted(load_file(folder / "model.safetensors")), folder / "pytorch_model.bin")


def rescale_off(folder):
    edit_json(folder / "preprocessor_config.json", do_rescale=False)


def lightning(state):
    return {"state_dict": prefixed("model.", state)}


@pytest.mark.parametrize(
    ("family", "form", "fault"),
    [
        ("timm-class-token", lambda state: {"state_dict": prefixed("module.", state)}, None),
        ("timm-class-token", lightning, "left random"),
        ("timm-class-token", lambda state: {"head.bias": torch.ones(2)}, "no tensor named"),
        ("vit", dict, None),
        ("vit", lambda state: state | {"vit.embeddings.prompts": torch.ones(2)}, "no place for"),
    ],
)
def test_the_verdict_on_a_folder_outlives_it(
    small, store, tmp_path, in_process, family, form, fault
):
    step = earlier_step(folder := pickled(small(family), tmp_path / "model", form), store)
    verdict = audit_backbone(step, Catalog(store))
    assert fault in verdict if fault else verdict is None
    shutil.rmtree(folder)
    assert audit_backbone(step, Catalog(store)) == verdict


@pytest.mark.parametrize(("change", "status"), [(rescale_off, "outdated"), (str, "done")])
def test_an_earlier_result_on_a_misread_folder_is_outdated(
    small, store, tmp_path, in_process, change, status
):
    change(folder := shutil.copytree(small("vit"), tmp_path / "model"))
    step = earlier_step(folder, store)
    plan = plan_of(store, CELL | {"backbone.name": str(folder)})
    finish_step(store, plan, step.id, {"accuracy": 20.0}, code=None, source_hash="87a1026d3fa8")
    assert vcl.results(store_plan(store, plan), store=store.url)["status"].to_list() == [status]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (add_adapter, "adapter was left out"),
        (add_later_weights, "two sets of weights"),
        (shutil.rmtree, "tuned is gone"),
    ],
)
def test_a_step_that_two_folders_shared_needs_both_to_be_sound(
    small, store, tmp_path, change, fault
):
    step = earlier_step(small("vit"), store)
    tuned = shutil.copytree(small("vit"), tmp_path / "tuned")
    assert earlier_step(tuned, store).id == step.id
    change(tuned)
    assert fault in audit_backbone(step, Catalog(store))


def test_an_adapter_is_found_after_its_folder_has_run_under_its_new_id(small, store, tmp_path):
    earlier_step(tuned := shutil.copytree(small("vit"), tmp_path / "tuned"), store)
    add_adapter(tuned)
    (catalog := Catalog(store)).describe(BackboneSettings(name=str(tuned)))
    catalog.record()
    assert "adapter was left out" in audit_backbone(step_on(small("vit"), store), Catalog(store))


def test_a_folder_that_has_moved_is_vouched_for_once_it_is_found(
    small, store, tmp_path, in_process
):
    step = earlier_step(folder := shutil.copytree(small("vit"), tmp_path / "model"), store)
    moved, catalog = folder.rename(tmp_path / "moved"), Catalog(store)
    assert "may have misread" in audit_backbone(step, catalog)
    catalog.describe(BackboneSettings(name=str(moved)))
    assert audit_backbone(step, catalog) is None


def test_a_hub_models_adapter_is_found_though_the_stores_copy_lacks_it(
    small, hub_cache, store, in_process
):
    publish(hub_cache, small("vit"), FIRST)
    step = earlier_step("lab/model", store)
    copies.share(Catalog(store).of_step(step), store)
    add_adapter(hub_cache / "models--lab--model/snapshots" / FIRST)
    assert "adapter was left out" in audit_backbone(step, Catalog(store))
    assert not copies.copy_in(store, step.weights)


def test_what_was_always_read_strictly_needs_no_look(store, monkeypatch):
    monkeypatch.delattr(audit, "_fault")
    for name, size in {"tiny": 32, "dinov2-small": 28, "timm/resnet18.a1_in1k": 32}.items():
        assert audit_backbone(step_on(name, store, **{"data.size": size}), Catalog(store)) is None


@pytest.mark.slow
def test_a_child_process_does_the_loading(small, store, tmp_path):
    step = earlier_step(pickled(small("timm-class-token"), tmp_path / "model", lightning), store)
    assert "left random" in audit_backbone(step, Catalog(store))


@pytest.mark.parametrize("misread", [False, True])
def test_an_earlier_export_is_refused_if_its_backbone_was_misread(small, store, tmp_path, misread):
    folder = shutil.copytree(small("dinov2"), tmp_path / "backbone")
    if misread:
        rescale_off(folder)
    step = step_on(folder, store)

    def find(backbone_id):
        fields = {"step_id": step.id, "seed": 0, "settings": step.settings, "tasks": []}
        model = ExportedModel(**fields, backbone_id=backbone_id, files={WEIGHTS: ""})
        return find_backbone(tmp_path, model, BackboneSettings(name="./backbone"), Catalog())

    assert find(export_backbone(step, Catalog(store)).weights_id).weights_id == step.weights
    if misread:
        with pytest.raises(InputError, match="misread its backbone: it takes pixels from 0 to 1"):
            find(None)
    else:
        assert find(None).weights_id == step.weights
