from dataclasses import replace

from vcl.protocols.context import EvaluationOutput
from vcl.protocols.few_shot import run as few_shot

from .spec import SPEC

prepare_training, restore = few_shot.prepare_training, few_shot.restore


def evaluate(context):
    settings = context.settings
    harder = settings.eval.model_copy(update={"ways": settings.eval.hard_ways})
    usual = few_shot.evaluate(context)
    hard = few_shot.evaluate(replace(context, settings=replace(settings, eval=harder)))
    table = usual.tables["episodes"].with_columns(
        hard_correct=hard.tables["episodes"]["correct"], hard_total=hard.tables["episodes"]["total"]
    )
    both = [usual.metrics["accuracy"], hard.metrics["accuracy"]]
    return EvaluationOutput(SPEC.measure(both), {"episodes": table})
