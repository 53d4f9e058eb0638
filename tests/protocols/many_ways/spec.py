from dataclasses import dataclass
from typing import Annotated

import numpy as np

from vcl.config.section import DefinesTest
from vcl.protocols.few_shot import spec as few_shot
from vcl.protocols.metric import Metric, accuracy
from vcl.protocols.spec import Outcomes, ProtocolSpec


class Evaluation(few_shot.EpisodicEvaluation):
    hard_ways: Annotated[int, DefinesTest()] = 10


@dataclass(frozen=True)
class Settings(few_shot.FewShotSettings):
    eval: Evaluation


class ManyWays(ProtocolSpec):
    name = "many_ways"
    method_kind = "few_shot"
    settings = Settings
    metrics = (
        accuracy(lambda both: both[0]),
        Metric("drop", "Drop with more ways", "%", -1, lambda both: both[0] - both[1]),
    )
    outcome_table = "episodes"

    def plan(self, run, settings):
        few_shot.plan_evaluation(run, settings, few_shot.plan_training(run, settings, None))

    def outcomes(self, run, tables):
        both = np.array([100 * tables[0][it] / tables[0][of] for it, of in COLUMNS])
        return Outcomes(few_shot.episodes_identity(run), [both])


COLUMNS = [("correct", "total"), ("hard_correct", "hard_total")]
SPEC = ManyWays()
