"""The embedded Ray as users get it: with its token on, which the other tests switch off."""

import os
import subprocess
import sys

TWO_SWEEPS = """
import vcl

cell = {"method.name": "prototype", "backbone.name": "tiny", "data.frames": 2, "resources.cpus": 1}
for episodes in (4, 5):
    print(*vcl.run({"base": cell | {"eval.episodes": episodes}}, store="store")["status"])
"""


def test_one_process_runs_a_sweep_and_then_another(tmp_path):
    variables = os.environ | {"HOME": str(tmp_path)}
    del variables["RAY_AUTH_MODE"]
    command = [sys.executable, "-c", TWO_SWEEPS]
    ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert ran.stdout.split() == ["done", "done"], ran.stderr
    assert not (tmp_path / ".ray").exists()
