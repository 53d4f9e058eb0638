from dataclasses import replace

import polars as pl

from vcl.protocols.context import EvaluationOutput
from vcl.protocols.few_shot import run as few_shot

prepare_training, restore = few_shot.prepare_training, few_shot.restore


def evaluate(context):
    settings = context.settings
    harder = settings.eval.model_copy(update={"ways": settings.eval.hard_ways})
    contexts = {"usual": context, "hard": replace(context, settings=replace(settings, eval=harder))}
    accuracies = {}
    for name, scored in contexts.items():
        episodes = few_shot.validate(scored, restore(context)).tables["episodes"]
        accuracies[name] = 100 * episodes["correct"] / episodes["total"]
    return EvaluationOutput.of(context, {"episodes": pl.DataFrame(accuracies)})
