import hashlib
import json
import subprocess
import sys

import pytest

from vcl.backbones.catalog import Catalog
from vcl.backbones.open_clip.spec import TAGS_FILE
from vcl.backbones.tables import open_clip_tags, timm_vits
from vcl.backbones.timm.spec import VITS_FILE
from vcl.config.settings import BackboneSettings
from vcl.errors import InputError, StorageError


def describe(name, weights=None):
    return Catalog().describe(BackboneSettings(name=name, weights=weights and str(weights)))


@pytest.mark.parametrize(
    ("name", "weights", "expected"),
    [
        ("clip-vit-b16", None, (224, 16, True, "ViT-B-16-quickgelu/openai")),
        ("clip-vit-b32", "OpenAI", (224, 32, True, "ViT-B-32-quickgelu/openai")),
        ("ViT-L-14", "laion2b-s32b-b82k", (224, 14, True, "ViT-L-14/laion2b_s32b_b82k")),
        ("dinov2-small", None, (224, 14, False, "facebook/dinov2-small")),
    ],
)
def test_backbones_are_described(name, weights, expected):
    info = describe(name, weights)
    assert (info.size, info.patch, info.aligned, info.weights_id) == expected


def test_describing_loads_no_heavy_library():
    script = """
import sys
from vcl.config.settings import BackboneSettings
from vcl.backbones.catalog import Catalog
for name in ("clip-vit-b16", "dinov2-small", "tiny", *sys.argv[1:]):
    Catalog().describe(BackboneSettings(name=name))
print(sorted({"torch", "open_clip", "transformers", "timm"} & sys.modules.keys()))
"""
    command = [
        sys.executable,
        "-c",
        script,
        "google/siglip-base-patch16-224",
        "timm/resnet18.a1_in1k",
    ]
    assert subprocess.check_output(command, text=True).strip() == "[]"


def test_the_table_of_tags_equals_open_clips():
    assert json.loads(TAGS_FILE.read_bytes()) == open_clip_tags()


@pytest.mark.slow
def test_the_table_of_vits_equals_timms():
    assert json.loads(VITS_FILE.read_bytes()) == timm_vits()


@pytest.mark.parametrize(
    ("name", "weights", "key", "message"),
    [
        ("clip-vit-b61", None, "name", "not a known backbone. Did you mean clip-vit-b16?"),
        ("RN50", "openai", "name", "RN50, which is not a ViT with a class token"),
        ("ViT-B-16-SigLIP", "webli", "name", "not a ViT with a class token"),
        ("ViT-L-14-CLIPA", "datacomp1b", "name", "not a ViT with a class token"),
        ("coca_ViT-B-32", None, "name", "not a ViT with a class token"),
        ("ViT-L-14", None, "weights", "needs backbone.weights. .* tags .*laion2b_s32b_b82k"),
        ("ViT-S-32", None, "weights", r"Give the path or URL of a checkpoint\.$"),
        ("clip-vit-b16", "opnai", "weights", "no weights tagged opnai. Did you mean openai?"),
        ("ViT-B-16", "openai", "weights", "with QuickGELU.* to ViT-B-16-quickgelu"),
        ("clip-vit-b16", "laion2b_s34b_b88k", "weights", r"without QuickGELU.* to ViT-B-16\.$"),
        ("clip-vit-b16", "absent.pt", "weights", "absent.pt, which does not exist"),
        ("tiny", "openai", "weights", "openai, which does not exist"),
        ("dinov2-small", ".", "weights", "which is a folder"),
        ("my_model", None, "name", r"a local folder as \./NAME"),
        ("/no/such/model", None, "name", "there is no such folder"),
        ("dinov2-base", "w.pt", "weights", "takes no backbone.weights"),
    ],
)
def test_mistakes_are_explained(name, weights, key, message):
    with pytest.raises(InputError, match=message) as raised:
        describe(name, weights)
    assert raised.value.key == f"backbone.{key}"


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"needs transformers.*\[transformers\]") as raised:
        describe("dinov2-small")
    assert raised.value.key == "backbone.name"


def test_a_size_must_be_whole_patches():
    with pytest.raises(InputError, match="multiple of 14, such as 98") as raised:
        describe("dinov2-small").check_size(100)
    assert raised.value.key == "data.size"


def test_a_file_counts_by_its_content(tmp_path):
    file = tmp_path / "run [1] #2.pt"
    for content in (b"first", b"second"):
        file.write_bytes(content)
        assert describe("clip-vit-b16", file).weights_id == hashlib.sha256(content).hexdigest()


def test_an_unreachable_file_is_not_called_missing(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setattr("s3fs.S3FileSystem.cachable", False)
    with pytest.raises(StorageError, match=r"Cannot read the weights at s3://bucket/clip\.pt"):
        describe("clip-vit-b16", "s3://bucket/clip.pt")
