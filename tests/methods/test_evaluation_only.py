"""A plug-in's setting that is marked `vcl.EvaluationOnly`."""

import vcl
from tests.cells import FEW_SHOT
from tests.command import write_sweep

PLUG_IN = """
from functools import partial
from typing import Annotated

import torch
import vcl


class Settings(vcl.MethodSettings):
    blank: Annotated[bool, vcl.EvaluationOnly()] = False


class Scaled(vcl.FewShotMethod):
    def __init__(self, context):
        super().__init__(context)
        self.scale = torch.nn.Parameter(torch.ones(()))

    def encode(self, clips):
        features = self.backbone.image(clips.pixels(self.view)[:, 0])
        return torch.nn.functional.normalize(features) * (not self.settings.blank)

    def prototypes(self, supports, names):
        return supports.mean(dim=1)

    def score(self, queries, prototypes):
        return self.scale * queries @ prototypes.mT

    def stages(self, task):
        assert not self.settings.blank
        sgd = vcl.Optimization([self.scale], partial(torch.optim.SGD, lr=0.01))
        return [vcl.Stage(name="s", optimizations=[sgd], loss=lambda _: self.scale**2, updates=1)]


SPEC = vcl.MethodSpec(name="scaled", protocol="few_shot", model="Scaled", settings=Settings)
"""


def test_its_values_share_a_training_and_are_scored_apart(store, tmp_path):
    (tmp_path / "scaled.py").write_text(PLUG_IN)
    cell = FEW_SHOT | {"method.name": "scaled", "train.ways": 4}
    sweep = write_sweep(tmp_path / "sweep.yaml", cell, grid={"method.blank": [True, False]})
    results = vcl.run(sweep, store=store.url, code=tmp_path / "scaled.py", debug=True)
    assert (results["train_id"].n_unique(), results["eval_id"].n_unique()) == (1, 2)
    blank, seeing = results["accuracy"]
    assert blank == 25
    assert seeing > 40
