"""What an encode step costs: one batch through the backbone, scaled up to its shard."""

from functools import partial

from vcl.costs.stand_ins import SampledContext
from vcl.costs.work import StepCost
from vcl.data.views import View

# A CPU encodes each video alone, so a larger batch would tell no more.
_CPU_BATCH = 2


def encoding_cost(context: SampledContext) -> StepCost:
    source, settings, meter = context.source, context.settings, context.source.meter
    videos = len(context.step.inputs["videos"])
    batch = min(videos, settings.eval.batch_size if meter.is_gpu else _CPU_BATCH)
    pixels = meter.repeat(meter.pixels(View.of(settings.data)), batch)
    encode = partial(source.encoder.encode, pixels)
    size = sum(rows.nbytes for rows in encode())
    return StepCost(meter.typical(encode) * (videos / batch), store_bytes=size * videos / batch)
