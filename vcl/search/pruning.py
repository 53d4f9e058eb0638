"""ASHA, from within a trial's training: validate, compare with the others, and perhaps stop."""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from vcl.config.settings import EvalSettings
from vcl.errors import StepStopped
from vcl.search.trials import Rung, TrialLog

if TYPE_CHECKING:
    from vcl.methods.interface import Method
    from vcl.protocols.context import StepContext
    from vcl.training.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pruner:
    """A job's `after_epoch`.

    Torch is reseeded at every micro-batch, so a trial that goes on is as if never looked at.
    """

    trials: TrialLog
    trial: int
    validation: EvalSettings

    def __call__(
        self, context: "StepContext[Any]", method: "Method[Any]", workers: "Workers", epoch: int
    ) -> None:
        from vcl.search.samplers import is_rung, should_stop

        if not is_rung(epoch, context.settings.train.epochs):
            return
        behind = False
        if workers.leads:
            scored = replace(context.settings, eval=self.validation)
            quietly = replace(context, settings=scored, report=lambda progress, detail: None)
            accuracy = context.runner.validate(quietly, method.eval()).metrics["accuracy"]
            method.train()
            log.info("Validation accuracy after epoch %d: %.2f", epoch, accuracy)
            trials = replace(self.trials, store=context.store)
            trials.add_rung(Rung(trial=self.trial, epoch=epoch, score=accuracy))
            rungs = trials.rungs()
            rungs[self.trial] = {epoch: rungs[self.trial][epoch]}
            behind = should_stop(self.trial, rungs)
        if workers.agree(behind):
            raise StepStopped(f"Stopped by the search after epoch {epoch}.")
