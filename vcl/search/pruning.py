"""ASHA, from within a trial's training: validate, compare with the others, and perhaps stop."""

import logging
from dataclasses import replace
from typing import Any

from vcl.config.settings import EvalSettings
from vcl.methods.interface import FewShotMethod
from vcl.protocols.context import StepContext
from vcl.protocols.few_shot import run as few_shot
from vcl.search.trials import Rung, TrialLog
from vcl.training.workers import Workers
from vcl.worker.job import Pruning

log = logging.getLogger(__name__)


class Stopped(Exception):
    """The search has no more use for this training."""


def stop_if_behind(
    pruning: Pruning,
    assignment: StepContext,
    method: FewShotMethod[Any],
    workers: Workers,
    epoch: int,
) -> None:
    """Torch is reseeded at every micro-batch, so a trial that goes on is as if never looked at."""
    from vcl.search.samplers import is_rung, should_stop

    if not is_rung(epoch, assignment.settings.train.epochs):
        return
    behind = False
    if workers.leads:
        settings = pruning.validation.settings.items()
        validation = {key[5:]: value for key, value in settings if key.startswith("eval.")}
        scored = replace(assignment.settings, eval=EvalSettings(**validation))
        quietly = replace(assignment, settings=scored, report=lambda progress, detail: None)
        accuracy = few_shot.evaluate(quietly, method.eval()).metrics["accuracy"]
        method.train()
        log.info("Validation accuracy after epoch %d: %.2f", epoch, accuracy)
        trials = TrialLog(assignment.store, pruning.search_id)
        trials.add_rung(Rung(trial=pruning.trial, epoch=epoch, score=accuracy))
        rungs = trials.rungs()
        rungs[pruning.trial] = {epoch: rungs[pruning.trial][epoch]}
        behind = should_stop(pruning.trial, rungs)
    if workers.agree(behind):
        raise Stopped(f"Stopped by the search after epoch {epoch}.")
