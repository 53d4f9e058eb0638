"""What a name means in a store: through updates on the hub, moved files, and other machines."""

import json
import shutil

import pytest
import timm
import torch
from timm.models import save_for_hf

import vcl
from tests.backbones.small_models import SIGLIP, SIZE, random_pixels, save_small
from tests.cells import TWO_WAYS
from tests.command import call_vcl, write_sweep
from tests.methods.harness import plan_of, resolve
from vcl.backbones import copies, hub, loading
from vcl.backbones.catalog import Catalog
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.errors import DamagedFile, InputError
from vcl.tune.visibility import share_models

pytestmark = pytest.mark.usefixtures("without_ray")
CELL = {"method.name": "prototype", "data.frames": 1, "data.size": SIZE, "eval.episodes": 2}
CELL |= TWO_WAYS
FIRST, SECOND = "1" * 40, "2" * 40


def publish(cache, folder, commit, repository="lab/model"):
    """Leaves the cache as a download of a new main branch would."""
    root = cache / f"models--{repository.replace('/', '--')}"
    shutil.copytree(folder, root / "snapshots" / commit)
    (root / "refs").mkdir(exist_ok=True)
    (root / "refs/main").write_text(commit)


def sweep_on(name, folder, **settings):
    return write_sweep(folder / "sweep.yaml", CELL | {"backbone.name": str(name)} | settings)


def step_on(name, store, **settings):
    [step] = plan_of(store, CELL | {"backbone.name": str(name)} | settings).steps.values()
    return step


def on_a_new_node(step, store):
    loading._loaded.clear()
    catalog = Catalog(store)
    return loading.load_backbone(catalog.of_step(step), SIZE, catalog)


def test_a_store_holds_a_hub_model_at_the_commit_of_its_first_run(
    small, hub_cache, store, new_store, tmp_path
):
    publish(hub_cache, small("vit"), FIRST)
    sweep = sweep_on("lab/model", tmp_path)
    before = vcl.run(sweep, store=store.url)
    publish(hub_cache, save_small("vit", tmp_path / "updated", seed=1), SECOND)

    later = step_on("lab/model", store, **{"eval.episodes": 3})
    assert later.weights == f"lab/model@{FIRST}"
    pixels, first = random_pixels(1, SIZE), step_on(small("vit"), store)
    assert torch.equal(*(on_a_new_node(it, store).image(pixels) for it in (later, first)))

    updated = step_on(f"lab/model@{SECOND}", store)
    assert updated.id != before["eval_id"][0] == step_on(f"lab/model@{FIRST}", store).id
    assert updated.id == step_on("lab/model", new_store()).id
    shutil.rmtree(hub_cache)
    assert vcl.results(sweep, store=store.url).equals(before)


def test_a_folder_counts_by_its_content_and_may_move(small, store, tmp_path):
    folder = shutil.copytree(small("clip"), tmp_path / "runs/best")
    sweep = sweep_on("runs/best", tmp_path)
    before = vcl.run(sweep, store=store.url)
    assert before["status"].to_list() == ["done"]
    moved = folder.rename(tmp_path / "moved")

    assert vcl.results(sweep, store=store.url).equals(before)
    with pytest.raises(InputError, match="runs/best, but there is no such folder"):
        vcl.run(sweep, "data.frames=3", store=store.url)
    (moved / "optimizer.pt").write_bytes(b"no part of the model")
    assert step_on(moved, store).id == before["eval_id"][0]
    processor = moved / "preprocessor_config.json"
    processor.write_text(processor.read_text().replace("0.25", "0.26"))
    assert step_on(moved, store).id != before["eval_id"][0]


def test_a_table_is_read_after_its_weights_file_has_moved(store, tmp_path):
    file = shutil.copy(TINY_WEIGHTS, tmp_path / "mine.safetensors")
    sweep = sweep_on("tiny", tmp_path, **{"backbone.weights": file.name})
    vcl.run(sweep, store=store.url)
    before = vcl.table(sweep, store=store.url)
    file.unlink()
    assert vcl.table(sweep, store=store.url).equals(before)
    with pytest.raises(InputError, match=r"mine\.safetensors, which does not exist"):
        vcl.run(sweep, "data.frames=3", store=store.url)


@pytest.mark.parametrize("on_hub", [True, False])
def test_nodes_get_a_model_from_the_stores_copy(small, hub_cache, store, tmp_path, on_hub):
    folder, catalog = shutil.copytree(small("clip"), tmp_path / "model"), Catalog(store)
    publish(hub_cache, folder, FIRST)
    step = step_on("lab/model" if on_hub else folder, store)
    expected = on_a_new_node(step, store).text(["run"])
    share_models([step], catalog, store, from_hub=True)
    catalog.record()
    shutil.rmtree(folder)
    shutil.rmtree(hub_cache)
    assert torch.equal(on_a_new_node(step, store).text(["run"]), expected)

    # A second process of the node, or a second run, fetches nothing.
    weights = store.files.locate(copies.copy_in(store, step.weights)[-1])
    with open(weights, "wb") as file:
        file.write(b"damaged")
    share_models([step], Catalog(store), store, from_hub=True)
    assert torch.equal(on_a_new_node(step, store).text(["run"]), expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCL_CACHE", str(tmp_path / "another node"))
        with pytest.raises(DamagedFile, match=r"model\.safetensors is damaged"):
            on_a_new_node(step, store)
    call_vcl("store", "check", "--repair", "--store", store.url)
    assert copies.copy_in(store, step.weights) == []


def test_a_model_without_a_commit_in_its_ids_is_held_to_its_weights(small, hub_cache, monkeypatch):
    publish(hub_cache, small("vit"), FIRST)
    checksum = hub.content_hash(str(small("vit") / "model.safetensors"))
    monkeypatch.setitem(hub.FIXED_MODELS, "lab/model", (checksum, FIRST))
    publish(hub_cache, small("vit"), SECOND)
    assert hub.download_model("lab/model", None).name == SECOND
    publish(hub_cache, small("dinov2"), "3" * 40)
    assert hub.download_model("lab/model", None).name == FIRST


def without(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


def with_config(**changes):
    def change(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("family", "damage", "message"),
    [
        ("vit", without("config.json"), "sweep.yaml:1: .* has no config.json"),
        ("vit", without("model.safetensors"), "has no model.safetensors"),
        ("vit", without("preprocessor_config.json"), "Save the image or video processor there"),
        ("clip", without("tokenizer.json"), "Save the tokenizer there"),
        ("vit", lambda folder: (folder / "config.json").write_text("{"), "not a model's config"),
        ("vit", with_config(model_type="bert"), "model_type bert, but vcl loads clip, siglip"),
        ("vit", with_config(image_size=[32, 48]), "frames are square"),
        ("vit", with_config(num_hidden_layers=4), "does not load: there is no tensor named"),
        ("vit", with_config(intermediate_size=8), "does not load: .* has the wrong shape"),
        ("timm-registers", with_config(architecture="resnet0"), "does not load: Unknown model"),
    ],
)
def test_a_faulty_folder_is_explained(small, store, tmp_path, family, damage, message):
    damage(shutil.copytree(small(family), tmp_path / "model"))
    with pytest.raises(InputError, match=message):
        vcl.run(sweep_on("./model", tmp_path), store=store.url)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lab/absent", "config.json of lab/absent: .* Check the name"),
        ("dinov2-base", "config.json of facebook/dinov2-base"),
        ("timm/resnet18", r"end in the tag of their weights, as in timm/resnet18\.a1_in1k"),
    ],
)
def test_a_model_that_the_hub_does_not_give_is_explained(hub_cache, name, message):
    with pytest.raises(InputError, match=message):
        resolve({"method.name": "prototype", "backbone.name": name})


@pytest.mark.parametrize("method", ["p2a", "clip_fsar", "l2p", "coda_prompt", "pivot", "costep"])
def test_methods_that_adapt_a_vit_refuse_a_resnet_at_planning(method):
    with pytest.raises(InputError, match=f"{method} adapts the blocks of a ViT, but timm/resnet18"):
        resolve({"method.name": method, "backbone.name": "timm/resnet18.a1_in1k"})


@pytest.mark.parametrize(
    ("name", "size", "warns"),
    [
        (SIGLIP, 224, False),
        (SIGLIP, 112, True),
        ("clip-vit-b16", 112, True),
        ("timm/resnet18.a1_in1k", 100, True),
        ("dinov2-small", 112, False),
        ("facebook/dinov2-small", 112, False),
    ],
)
def test_planning_warns_of_a_size_that_the_model_was_not_trained_at(store, name, size, warns):
    notes = plan_of(store, CELL | {"backbone.name": name, "data.size": size}).notes
    warning = f"data.size is {size}, but {name} was trained at 224 pixels."
    assert [note.startswith(warning) for note in notes] == [True] * warns


def test_a_timm_vit_takes_the_size_that_it_was_built_for(store, tmp_path):
    save_for_hf(timm.create_model("test_vit", img_size=SIZE, depth=1), tmp_path / "model")
    assert step_on(tmp_path / "model", store).settings["data.size"] == SIZE
