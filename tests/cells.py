"""Cells that train in a second, and what their steps leave in a store."""

import safetensors.torch

from tests.command import call_vcl
from vcl.data.shapes.generate import video_bytes
from vcl.store.attempt import Attempt
from vcl.store.ledger import read_marker

FEW_SHOT = {
    "data.frames": 2,
    "train.epochs": 2,
    "train.episodes": 9,
    "train.batch_size": 3,
    "train.ways": 3,
    "train.queries": 1,
    "train.lr": 1e-3,
    "eval.episodes": 20,
}
INCREMENTAL = {
    "data.name": "four-shapes",
    "data.frames": 2,
    "tasks.count": 2,
    "train.epochs": 4,
    "train.batch_size": 5,
    "train.micro_batch": 2,
}
CLASSIFICATION = {key: value for key, value in INCREMENTAL.items() if key != "tasks.count"}
CELLS = {"few_shot": FEW_SHOT, "class_incremental": INCREMENTAL, "classification": CLASSIFICATION}
"""By a method's protocol."""
P2A = FEW_SHOT | {"method.name": "p2a"}
BRIEF_P2A = P2A | {"train.epochs": 1, "train.episodes": 3, "eval.episodes": 4}
"""One update, for tests of what happens around a step."""
COSTEP = INCREMENTAL | {
    "method.name": "costep",
    "method.grid_frames": 4,
    "method.unet_width": 8,
    "method.diffusion_steps": 3,
    "method.diffusion_updates": 4,
    "method.diffusion_batch_size": 4,
}
FROZEN = {
    "method.name": "nearest_mean",
    "data.name": "four-shapes",
    "data.frames": 2,
    "tasks.count": 2,
}
"""One shard and one evaluation. On `shapes`, a frozen method would first encode for seconds."""
TWO_WAYS = {"data.name": "four-shapes", "train.ways": 2}
"""Spares a frozen few-shot method those seconds."""
PAPERS = {"p2a": P2A, "costep": COSTEP}
AUGMENTED = CLASSIFICATION | {
    "method.name": "full_finetune",
    "train.epochs": 2,
    "train.random_resized_crop": 0.5,
    "train.color_jitter": 0.2,
    "train.rand_augment": 5,
}


def write_four_shapes(folder):
    """The data set of `INCREMENTAL`: four actions, with five training and three test videos."""
    for action in ("ball_bouncing", "three_rings_shaking", "box_fading_in", "bar_swinging"):
        for subset, count in (("train", 5), ("test", 3)):
            (folder / subset / action).mkdir(parents=True)
            for path in (f"{subset}/{action}/{number:02}.avi" for number in range(count)):
                (folder / path).write_bytes(video_bytes("shapes", path))
    return folder


def add_four_shapes(store_url, folder):
    options = ("--class-split=2/0/2", "--store", store_url)
    added = call_vcl("data", "add", "four-shapes", write_four_shapes(folder), *options)
    assert added.returncode == 0, added.stderr


def weights_of(store, plan):
    """Every task's state, by task and name."""
    paths = read_marker(store, plan.runs[0].train_ids[-1]).weights
    return [safetensors.torch.load(store.files.read(path)) for path in paths]


def table_of(store, step_id, table):
    return Attempt(store, step_id, read_marker(store, step_id).attempt).read_table(table)


def outcomes_of(store, plan):
    """The training's curves and the evaluation's outcome for each video, as plain rows."""
    train_id, eval_id = plan.runs[0].step_ids[-2:]
    return table_of(store, train_id, "curves").rows(), table_of(store, eval_id, "videos").rows()
