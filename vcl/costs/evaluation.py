"""What an evaluation costs: the samples of its protocol's workload, scaled up."""

import torch

from vcl.costs.stand_ins import SampledContext
from vcl.costs.work import Cached, StepCost
from vcl.data.views import scored_positions
from vcl.protocols.registry import protocol_named
from vcl.protocols.workload import Workload

_NUMBER_BYTES = 4


@torch.no_grad()
def evaluation_cost(context: SampledContext) -> StepCost:
    """Having no weights, the method gets its state as an untrained one does."""
    step, settings, source = context.step, context.settings.eval, context.source
    start = source.meter.reading()
    method = context.runner.restore(context)
    restoring, learned = source.meter.reading() - start, source.take_reads()

    protocol = protocol_named(context.settings.protocol)
    workload: Workload = protocol.beside("workload").workload(context, method)
    cost = StepCost(store_bytes=_NUMBER_BYTES * workload.stored_numbers)
    if not step.parent:
        cost.work, cost.shared = (
            restoring,
            context.cached(learned, "train", workload.learned_videos),
        )

    positions = scored_positions(settings)
    for sample in workload.samples:
        work = source.meter.typical(sample.call) * sample.times
        if step.parent and sample.shared_as is not None:
            for position in positions:
                key = repr([step.dataset, settings.split, sample.shared_as, position])
                cost.of_parent[key] = Cached(work, sample.shared_bytes)
        else:
            cost.work += work * len(positions)
    scored = source.take_reads()
    for position in positions:
        cost.shared |= context.cached(scored, settings.split, workload.scored_videos, position)
    return cost
