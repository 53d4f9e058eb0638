from dataclasses import replace

import vcl

FINETUNE = vcl.method_spec("finetune")


class Sharper(FINETUNE.model_class):
    def predict(self, clips, seen):
        prediction = super().predict(clips, seen)
        return replace(prediction, scores=4 * prediction.scores)


SPEC = replace(FINETUNE, name="sharper", model="Sharper")
