"""Class means, with a setting that does nothing."""

from dataclasses import replace

import vcl

PROTOTYPE = vcl.method_spec("prototype")


class Settings(PROTOTYPE.settings):
    k: int = 0


class Signed(PROTOTYPE.model_class):
    def score(self, queries, prototypes):
        return -super().score(queries, prototypes)


SPEC = replace(PROTOTYPE, name="signed", model="Signed", settings=Settings)
