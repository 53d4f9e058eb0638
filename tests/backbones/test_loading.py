import functools
import http.server
import pathlib
import threading

import open_clip
import pytest
import torch
import torch.nn.functional as F
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

from tests.backbones.small_models import random_pixels
from vcl.backbones import sentence_tower
from vcl.backbones.hub import SENTENCE_ENCODER
from vcl.backbones.loading import load_backbone
from vcl.backbones.open_clip.spec import open_clip_configs
from vcl.backbones.tiny.spec import TINY_CONFIG, TINY_WEIGHTS
from vcl.backbones.tiny.vocabulary import with_whole_vocabulary
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError

TEXTS = ["a photo of brush hair", "pushing something so that it slightly moves", "run"]
OPENAI = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD


def load(name, size, weights=None):
    return load_backbone(BackboneSettings(name=name, weights=weights and str(weights)), size)


def normalise(pixels, mean, std):
    return ((pixels / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


@pytest.fixture
def tiny_weights():
    return with_whole_vocabulary(load_file(TINY_WEIGHTS))


@pytest.mark.slow
@torch.no_grad()
def test_vit_b16_equals_open_clips(tmp_path):
    torch.manual_seed(0)
    theirs = open_clip.create_model("ViT-B-16-quickgelu").eval()
    file = tmp_path / "clip.safetensors"
    save_file(theirs.state_dict(), file)
    ours, pixels = load("clip-vit-b16", 224, file), random_pixels(2, 224)
    file.unlink()
    close(ours.image(pixels), theirs.encode_image(normalise(pixels, *OPENAI)))
    close(ours.text(TEXTS), theirs.encode_text(open_clip.tokenize(TEXTS)))
    assert ours.aligned
    assert ours.logit_scale == pytest.approx(theirs.logit_scale.exp().item())
    assert (ours.image.width, ours.image.heads, ours.image.feature_width) == (768, 12, 512)
    assert ours.text.qkv_weight(11).shape == (3 * 512, 512)


@torch.no_grad()
def test_another_size_equals_open_clips(tmp_path, tiny_weights):
    save_file(tiny_weights, file := tmp_path / "tiny.safetensors")
    vision = TINY_CONFIG["vision_cfg"] | {"image_size": 48}
    theirs = open_clip.CLIP(**TINY_CONFIG | {"vision_cfg": vision}).eval()
    open_clip.load_checkpoint(theirs, str(file))
    pixels = random_pixels(2, 48)
    close(load("tiny", 48).image(pixels), theirs.encode_image(normalise(pixels, *OPENAI)))


@pytest.mark.parametrize("size", [112, 224])
@torch.no_grad()
def test_dinov2_equals_transformers(size):
    theirs = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    ours, pixels = load("dinov2-small", size), random_pixels(2, size)
    images = normalise(pixels, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    close(ours.image(pixels), theirs(images).pooler_output)
    assert not ours.aligned


@torch.no_grad()
def test_dinov2_weights_with_another_grid_of_positions_load(tmp_path):
    weights = load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors"))
    name = "embeddings.position_embeddings"
    weights[name] = weights[name][:, :5].contiguous()
    save_file(weights, tmp_path / "tuned.safetensors")
    tuned = load("dinov2-small", 28, tmp_path / "tuned.safetensors")
    assert tuned.image(random_pixels(1, 28)).isfinite().all()


def test_dinov2s_text_is_minilms_mean_token():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTENCE_ENCODER)
    model = transformers.AutoModel.from_pretrained(SENTENCE_ENCODER)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    sums = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)

    sentence_tower._load.cache_clear()
    sentence_tower._encode.cache_clear()
    text, generator = load("dinov2-small", 112).text, torch.get_rng_state()
    assert sentence_tower._load.cache_info().currsize == 0
    with torch.autocast("cpu", torch.bfloat16):
        close(text(TEXTS), F.normalize(sums))
    assert torch.equal(torch.get_rng_state(), generator)
    assert text.state_dict() == {}
    assert sentence_tower.SentenceTower().to("meta")(TEXTS).device.type == "meta"
    with pytest.raises(ValueError, match="takes no adapters"):
        text(TEXTS, {0: torch.nn.Identity()})


@pytest.mark.parametrize(("name", "size"), [("tiny", 24), ("dinov2-small", 28)])
def test_loading_leaves_the_generator_alone_and_happens_once(name, size):
    generator = torch.get_rng_state()
    backbone = load(name, size)
    assert torch.equal(torch.get_rng_state(), generator)
    assert load(name, size) is backbone
    assert load(name, 56) is not backbone


def test_a_training_checkpoint_loads_from_a_url(tmp_path, tiny_weights):
    state = {f"module.{name}": weight for name, weight in tiny_weights.items()}
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "epoch_3.pt")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            ours = load("tiny", 32, f"http://127.0.0.1:{server.server_port}/epoch_3.pt?download=1")
        finally:
            server.shutdown()
    shipped, pixels = load("tiny", 32), random_pixels(2, 32)
    assert ours is not shipped
    assert torch.equal(ours.image(pixels), shipped.image(pixels))
    assert torch.equal(ours.text(TEXTS), shipped.text(TEXTS))


def test_a_file_runs_only_at_the_size_that_it_was_trained_at(tmp_path, tiny_weights, monkeypatch):
    monkeypatch.setitem(open_clip_configs(), "ViT-S-32", TINY_CONFIG)
    tuned = tiny_weights | {"visual.positional_embedding": torch.randn(1 + 3 * 3, 64)}
    save_file(tuned, file := tmp_path / "tuned.safetensors")
    size = 3 * TINY_CONFIG["vision_cfg"]["patch_size"]
    assert torch.equal(
        load("ViT-S-32", size, file).image.positions, tuned["visual.positional_embedding"]
    )
    with pytest.raises(InputError, match=f"tuned.safetensors was trained at {size} pixels"):
        load("ViT-S-32", 32, file)


def without(name):
    return lambda weights, file: save_file({k: v for k, v in weights.items() if k != name}, file)


def replacing(name, tensor):
    return lambda weights, file: save_file(weights | {name: tensor}, file)


def holding(content):
    return lambda weights, file: file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "suffix", "write", "cause"),
    [
        ("tiny", "safetensors", without("visual.proj"), "no tensor named visual.proj"),
        ("tiny", "safetensors", replacing("visual.proj", torch.zeros(3, 3)), "wrong shape"),
        ("tiny", "safetensors", replacing("ln_final.bias", torch.ones(64) / 0), "infinite"),
        ("tiny", "safetensors", replacing("logit_scale", torch.tensor(torch.nan)), "not a number"),
        ("tiny", "safetensors", holding(TINY_WEIGHTS.read_bytes()[:-100]), "incomplete"),
        ("tiny", "pt", holding(b"<html>Sign in</html>"), "not a checkpoint of plain tensors"),
        ("tiny", "safetensors", replacing("positional_embedding", torch.ones(20, 64)), "shape"),
        ("tiny", "pt", holding(b""), "EOFError"),
        ("ViT-S-32-alt", "safetensors", save_file, "no tensor named visual"),
        ("dinov2-small", "safetensors", save_file, "no tensor named 'embeddings"),
    ],
)
def test_weights_that_do_not_load_are_explained(tmp_path, tiny_weights, name, suffix, write, cause):
    write(tiny_weights, file := tmp_path / f"bad.{suffix}")
    message = f"bad.{suffix} do not load into {name}: .*{cause}"
    with pytest.raises(InputError, match=message) as raised:
        load(name, 224, file)
    assert raised.value.key == "backbone.weights"
    assert len(str(raised.value)) < 500


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "touched",)

    torch.save({"state_dict": Touch()}, tmp_path / "code.pt")
    with pytest.raises(InputError, match="runs no code from files"):
        load("clip-vit-b32", 224, tmp_path / "code.pt")
    assert not (tmp_path / "touched").exists()


def test_a_failed_download_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="Cannot download the weights ViT-B-32-quickgelu/openai"):
        load("clip-vit-b32", 224)
