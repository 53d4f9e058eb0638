"""`finetune` has only its classifier to set."""

from vcl.methods.incremental.options import TRAINING_DEFAULTS, ClassifierSettings
from vcl.methods.spec import MethodSpec

SPEC = MethodSpec(
    name="finetune",
    protocol="class_incremental",
    model="vcl.methods.finetune.model:Finetune",
    settings=ClassifierSettings,
    features=["clip"],
    defaults={**TRAINING_DEFAULTS, "train.lr": 0.01},
)
