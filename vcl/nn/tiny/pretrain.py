"""`python -m vcl.nn.tiny.pretrain`, which is how the first release's manual spells the command."""

import runpy

if __name__ == "__main__":
    runpy.run_module("vcl.backbones.tiny.pretrain", run_name="__main__")
