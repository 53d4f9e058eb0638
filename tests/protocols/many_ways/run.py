from dataclasses import replace

import polars as pl

from vcl.protocols.context import EvaluationOutput
from vcl.protocols.few_shot import run as few_shot

prepare_training, restore = few_shot.prepare_training, few_shot.restore


def both_ways(context):
    settings = context.settings
    harder = settings.eval.model_copy(update={"ways": settings.eval.hard_ways})
    return {"usual": context, "hard": replace(context, settings=replace(settings, eval=harder))}


def evaluate(context):
    accuracies = {}
    for name, scored in both_ways(context).items():
        episodes = few_shot.validate(scored, restore(context)).tables["episodes"]
        accuracies[name] = 100 * episodes["correct"] / episodes["total"]
    return EvaluationOutput.of(context, {"episodes": pl.DataFrame(accuracies)})
