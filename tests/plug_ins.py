"""Small methods in `--code` files, with places for a test to put its own lines."""

TEMPLATE = """
import ctypes, logging, os, warnings
from functools import partial

import torch
import vcl

{top}


class Settings(vcl.MethodSettings):
    width: int = 64


class Model({base}):
    {members}

    def features(self, clips):
        def compute(pixels):
            return {feature}

        {before}
        return torch.nn.functional.normalize(clips.frozen("own", self.view, compute))

    def encode(self, clips):
        return self.features(clips)

    def prototypes(self, supports, names):
        return supports.mean(dim=1)

    def score(self, queries, prototypes):
        scores = queries @ prototypes.mT
        return {score}

    def predict(self, clips, seen):
        scores = self.features(clips)[:, :seen]
        return vcl.Prediction({score}, scores)


SPEC = vcl.MethodSpec(
    name="{name}", protocol="{protocol}", model="Model", settings=Settings, trained=False
)
"""
FEATURE = "self.backbone.image(pixels[:, 0])"


def write_plug_in(path, protocol="few_shot", **parts):
    base = "vcl.FewShotMethod" if protocol == "few_shot" else "vcl.IncrementalMethod"
    defaults = dict.fromkeys(["top", "members", "before"], "")
    defaults |= {"name": "own", "feature": FEATURE, "score": "scores"}
    path.write_text(TEMPLATE.format(base=base, protocol=protocol, **defaults | parts))
    return path
