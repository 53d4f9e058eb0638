"""Settings that are each valid but do not fit together. A protocol checks them against the data."""

from typing import Any

from vcl.config.settings import Settings
from vcl.errors import InputError
from vcl.methods.spec import MethodSpec
from vcl.nn.catalog import BackboneInfo


def check_cell(settings: Settings[Any], spec: MethodSpec, backbone: BackboneInfo) -> None:
    backbone.check_size(settings.data.size)
    resources = settings.resources
    if resources.gpus and (resources.gpus > 1 or (resources.gpus < 1 and resources.workers > 1)):
        raise InputError(
            f"resources.gpus is {resources.gpus:g}, but a worker uses one GPU, or a share of one "
            "if it works alone. For several GPUs, set resources.workers.",
            key="resources.gpus",
        )
    if spec.check:
        spec.check(settings)
