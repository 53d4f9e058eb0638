"""What an exported folder holds, what it may make vcl do, and the errors of both commands."""

import functools
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import pytest
import safetensors.torch
import torch
from huggingface_hub import constants
from PIL import Image

import vcl
from tests.backbones.small_models import save_small
from tests.backbones.test_names import FIRST, SECOND, publish
from tests.cells import TWO_WAYS
from tests.command import call_vcl
from tests.data.numbered_videos import decode_all
from tests.methods.harness import DEFAULTS
from tests.plug_ins import write_plug_in
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.data.shapes.generate import video_bytes

pytestmark = pytest.mark.usefixtures("without_ray")

KEPT = Path(__file__).parents[1] / "store" / "format-1" / "store"
CELL = DEFAULTS | TWO_WAYS | {"method.name": "prototype", "data.frames": 2, "eval.episodes": 1}
VIDEOS = {
    "examples/balls/a.avi": "ball_bouncing/00",
    "examples/balls/b.avi": "ball_bouncing/01",
    "examples/rings/a.avi": "three_rings_shaking/00",
    "new/[1] ring.avi": "three_rings_shaking/01",
    "new/ball.avi": "ball_bouncing/02",
}
BACKBONE = """
def build(size, weights):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * size**2, 6))

OWN = vcl.BackboneSpec(name="mine", model="build", size=32, mean=[0.5] * 3, std=[0.25] * 3)
"""


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, source in VIDEOS.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(video_bytes("shapes", f"train/{source}.avi"))


@pytest.fixture
def model():
    """P2A, from a store of the first release."""
    train_id = vcl.results("few-shot", store=KEPT)["train_id"][1]
    assert call_vcl("export", train_id[:8], "model", "--store", KEPT).returncode == 0
    return Path("model")


@pytest.fixture
def run(new_store):
    """Runs a cell in a new ./vcl-store, and gives its evaluation's id."""

    def run(cell, **options):
        shutil.move(new_store().url, "vcl-store")
        return vcl.run({"base": CELL | cell}, **options)["eval_id"].item()

    return run


@pytest.fixture
def run_and_export(run):
    def run_and_export(cell, **options):
        folder = vcl.export(run(cell, **options), "model", **options)
        shutil.rmtree("vcl-store")
        return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}

    return run_and_export


def test_the_commands_classify_a_folder_with_uneven_examples(model):
    assert {it.name for it in model.iterdir()} == {"model.json", "weights.safetensors"}
    record = json.loads((model / "model.json").read_text())
    assert record["tasks"][0]["ball_bouncing"] == "ball bouncing"
    ran = call_vcl("predict", "model", "new", "--examples", "examples", "--format", "json")
    rows = json.loads(ran.stdout)
    assert [(it["path"], it["predicted"]) for it in rows] == [
        ("new/[1] ring.avi", "rings"),
        ("new/ball.avi", "balls"),
    ]
    alone = call_vcl("predict", "model", "new/ball.avi", "--examples", "examples").stdout
    assert alone.split()[-3:] == ["new/ball.avi", "balls", str(round(rows[1]["score"], 3))]


def test_a_frame_folder_is_classified_as_its_video_is(model):
    Path("new/frames").mkdir()
    for number, frame in enumerate(decode_all(Path("new/ball.avi"))):
        Image.fromarray(frame).save(f"new/frames/{number}.png")
    _, file, frames = vcl.predict(model, "new", examples="examples").rows()
    assert frames == ("new/frames", file[1], pytest.approx(file[2]))


def test_a_video_at_a_url_is_read_and_its_token_is_not_shown(model, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/new/ball.avi"
        frame = vcl.predict(model, [f"{url}?token=SECRET", "new/ball.avi"], examples="examples")
        server.shutdown()
    assert frame["path"].to_list() == [url, "new/ball.avi"]
    assert frame.row(0)[1:] == frame.row(1)[1:]


def edit_record(**changes):
    record = json.loads(Path("model/model.json").read_text())
    merged = {k: record[k] | it if isinstance(it, dict) else it for k, it in changes.items()}
    Path("model/model.json").write_text(json.dumps(record | merged))


DAMAGED_RECORD = "model.json is missing or damaged."
FAULTS = {
    "examples is not a folder.": lambda: shutil.rmtree("examples"),
    "examples of one class": lambda: shutil.rmtree("examples/rings"),
    "examples/x.avi is in no class's folder.": lambda: Path("examples/x.avi").touch(),
    "Cannot read new/ball.avi (missing": lambda: Path("new/ball.avi").unlink(),
    "Cannot read new/ball.avi (undecodable": lambda: Path("new/ball.avi").write_text("text"),
    "is not an exported model": lambda: shutil.rmtree("model"),
    "weights.safetensors is missing or damaged.": Path("model/weights.safetensors").unlink,
    DAMAGED_RECORD: lambda: Path("model/model.json").write_text("[]"),
    "has format 2": lambda: edit_record(format=2),
    "is not the one that": lambda: edit_record(backbone_id="other"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_input_is_named(model, message):
    FAULTS[message]()
    ran = call_vcl("predict", "model", "new/ball.avi", "--examples", "examples")
    assert (ran.returncode, ran.stdout) == (2, "")
    assert message in ran.stderr


@pytest.mark.parametrize(
    "changes",
    [
        {"files": {"../new/ball.avi": ""}},
        {"settings": {"backbone.weights": "http://127.0.0.1:1/weights.pt"}},
    ],
)
def test_a_folder_cannot_lead_elsewhere(model, changes):
    edit_record(**changes)
    with pytest.raises(vcl.InputError, match=DAMAGED_RECORD):
        vcl.predict(model, "new", examples="examples")


def test_examples_are_for_few_shot_models_alone(model):
    with pytest.raises(vcl.InputError, match="Give --examples FOLDER"):
        vcl.predict(model, "new")
    trained = vcl.results("incremental", store=KEPT).drop_nulls("train_id")
    vcl.export(trained["eval_id"][0], "incremental", store=KEPT)
    with pytest.raises(vcl.InputError, match="takes no --examples"):
        vcl.predict("incremental", "new", examples="examples")


def test_an_export_overwrites_nothing(model):
    eval_id = vcl.results("few-shot", store=KEPT)["eval_id"][1]
    for taken in ("new", "new/ball.avi"):
        with pytest.raises(vcl.InputError, match="already exists"):
            vcl.export(eval_id, taken, store=KEPT)
    with pytest.raises(vcl.InputError, match="An untrained method has only an eval_id"):
        vcl.export(None, "other", store=KEPT)
    Path("empty").mkdir()
    assert (vcl.export(eval_id, "empty", store=KEPT) / "model.json").exists()


def test_an_evaluation_whose_training_was_redone_is_refused():
    store = shutil.copytree(KEPT, Path("store"))
    train_id, eval_id = vcl.results("few-shot", store=store)["train_id", "eval_id"].row(1)
    marker = json.loads((store / f"done/{train_id}.0.json").read_text())
    redone = marker | {"generation": 1, "attempt": "20270101T000000000000-abcdef"}
    attempts = store / "steps" / train_id
    shutil.copytree(attempts / marker["attempt"], attempts / redone["attempt"])
    (store / f"done/{train_id}.1.json").write_text(json.dumps(redone))
    with pytest.raises(vcl.InputError, match="its training has been redone"):
        vcl.export(eval_id, "model", store=store)


def test_a_folders_code_runs_only_when_it_is_named(run_and_export):
    top = 'open("ran", "w").close()'
    code = write_plug_in(Path("own.py"), top=top)
    assert "code/own.py" in run_and_export({"method.name": "own"}, code=code)
    Path("ran").unlink()
    with pytest.raises(vcl.InputError, match=re.escape("as in --code model/code/own.py.")):
        vcl.predict("model", "new", examples="examples")
    assert not Path("ran").exists()

    frame = vcl.predict("model", "new", examples="examples", code="model/code/own.py")
    assert frame["predicted"].to_list() == ["rings", "balls"]
    edited = write_plug_in(code, top=top, score="-scores")
    with pytest.raises(vcl.InputError, match="model was made with other code of own"):
        vcl.predict("model", "new", examples="examples", code=edited)


def test_code_with_a_password_is_neither_run_nor_stored(run_and_export):
    code = write_plug_in(Path("own.py"), top='SOURCE = "https://me:PASSWORD@127.0.0.1/notes"')
    with pytest.raises(vcl.InputError, match=r"own.py:8: this URL has a password") as refusal:
        run_and_export({"method.name": "own"}, code=code)
    assert "PASSWORD" not in str(refusal.value)
    assert not Path("vcl-store/uploads").exists()


def test_scores_that_are_not_numbers_are_refused(run_and_export):
    code = write_plug_in(Path("own.py"), score="scores / (scores.shape[-2] - 1)")
    run_and_export({"method.name": "own"}, code=code)
    with pytest.raises(vcl.InputError, match=r"scores for new/.* are not all numbers"):
        vcl.predict("model", "new", examples="examples", code=code)


def test_a_model_predicts_in_the_precision_of_its_evaluation(run_and_export):
    scores = []
    for precision in ("fp32", "bf16"):
        run_and_export({"eval.precision": precision})
        folder = Path("model").rename(precision)
        scores.append(vcl.predict(folder, "new", examples="examples")["score"].to_list())
    assert scores[0] != scores[1] == pytest.approx(scores[0], abs=0.01)


def test_a_method_that_reads_names_refuses_examples_in_numbered_folders(run_and_export):
    run_and_export({"method.name": "zero_shot"})
    for number, folder in enumerate(sorted(Path("examples").iterdir())):
        shutil.copytree(folder, f"numbered/{number}")
    with pytest.raises(vcl.InputError, match="those of the examples are numbers"):
        vcl.predict("model", "new", examples="numbered")


def test_a_plug_in_whose_source_was_not_kept_is_exported_from_the_same_file_alone(run):
    code = write_plug_in(Path("own.py"))
    eval_id = run({"method.name": "own"}, code=code)
    [provenance] = Path("vcl-store/steps").rglob("provenance.json")
    provenance.write_text(json.dumps(json.loads(provenance.read_text()) | {"sources": []}))
    assert (vcl.export(eval_id, "model", code=code) / "code/own.py").read_text() == code.read_text()
    with pytest.raises(vcl.InputError, match=f"{eval_id} is outdated: its method's code"):
        vcl.export(eval_id, "other", code=write_plug_in(code, score="-scores"))


@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
def test_a_backbones_file_is_copied_as_safetensors(suffix, run_and_export):
    run_and_export({})
    expected = vcl.predict(Path("model").rename("shipped"), "new", examples="examples")
    save = torch.save if suffix == ".pt" else safetensors.torch.save_file
    save(safetensors.torch.load_file(TINY_WEIGHTS), file := Path(f"tiny{suffix}"))
    files = run_and_export({"backbone.weights": file})
    assert files == {"model.json", "weights.safetensors", "backbone/model.safetensors"}
    file.unlink()
    assert vcl.predict("model", "new", examples="examples").equals(expected)


@pytest.mark.slow
@pytest.mark.parametrize("pickled", [False, True])
def test_a_backbones_folder_is_copied_without_pickles(pickled, tmp_path, run_and_export):
    folder = Path(save_small("vit", tmp_path / "vit"))
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    if pickled:
        torch.save(weights, folder / "pytorch_model.bin")
        (folder / "model.safetensors").unlink()
    files = run_and_export({"backbone.name": folder})
    assert {Path(it).suffix for it in files} == {".json", ".safetensors"}
    torch.testing.assert_close(
        safetensors.torch.load_file("model/backbone/model.safetensors"), weights
    )
    shutil.rmtree(folder)
    assert vcl.predict("model", "examples/rings", examples="examples")["predicted"][0] == "rings"


@pytest.mark.slow
def test_a_hub_backbone_is_held_at_its_commit(tmp_path, monkeypatch, run_and_export):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    publish(tmp_path / "hub", save_small("vit", tmp_path / "first"), FIRST)
    assert run_and_export({"backbone.name": "lab/model"}) == {"model.json", "weights.safetensors"}
    before = vcl.predict("model", "new", examples="examples")
    publish(tmp_path / "hub", save_small("vit", tmp_path / "second", seed=1), SECOND)
    assert vcl.predict("model", "new", examples="examples").equals(before)


@pytest.mark.slow
def test_an_own_backbone_goes_with_its_code(run_and_export):
    Path("mine.py").write_text(f"import torch, vcl\n{BACKBONE}")
    assert "code/mine.py" in run_and_export({"backbone.name": "mine"}, code="mine.py")
    with pytest.raises(vcl.InputError, match="needs the code of mine"):
        vcl.predict("model", "new", examples="examples")
    frame = vcl.predict("model", "examples/rings", examples="examples", code="model/code/mine.py")
    assert frame["predicted"][0] == "rings"
