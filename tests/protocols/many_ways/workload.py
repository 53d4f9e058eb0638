from vcl.protocols.few_shot import workload as few_shot
from vcl.protocols.workload import Sample, Workload

from .run import both_ways


def workload(context, method):
    usual, hard = (few_shot.workload(scored, method) for scored in both_ways(context).values())
    # `validate` caches no encodings, so no other evaluation shares them.
    samples = [Sample(sample.call, sample.times) for sample in (*usual.samples, *hard.samples)]
    return Workload(samples, hard.scored_videos, stored_numbers=2 * context.settings.eval.episodes)
