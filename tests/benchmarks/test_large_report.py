"""Each command that only reads, on the large sweep, from a cold start of Python."""

import subprocess
import time

import pytest

from tests.benchmarks.large_sweep import add_sweep
from tests.command import VCL
from vcl.store.store import Store

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]

SECONDS, REPORT_SECONDS, MEGABYTES = 5, 15, 500
FEW_CELLS = "--where data.frames=1 --where train.lr=0.001,0.002,0.003,0.004"
COMMANDS = [
    "table",
    "table --metric top5_accuracy",
    "results",
    "status",
    "compare --baseline data.frames=1",
    "predictions",
    "tensorboard --out events",
    "plot --x train.lr --out plot.png",
    f"plot --kind confusion {FEW_CELLS} --out plot.png",
    "report --out report.html",
]
# Starts small, since a child's peak memory counts what it had before it became the command.
_MEASURE = """
import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
sys.exit(bool(status))
"""


@pytest.fixture(scope="module", params=["tasks", "folds"])
def measure(request, tmp_path_factory):
    """Runs a command on the sweep with this protocol. One seed is the slowest to read."""
    folder = tmp_path_factory.mktemp("large")
    store = Store(folder / "store")
    store.initialise()
    name = add_sweep(store, folder / "videos", request.param, seeds=1)

    def measure(command, capsys):
        verb, *options = command.split()
        line = [VCL[0], "-c", _MEASURE, *VCL, verb, name, *options, "--store", store.url]
        began = time.monotonic()
        ran = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - began
        assert ran.returncode == 0, ran.stderr
        cpu, megabytes = map(float, ran.stdout.split())
        figures = f"{seconds:.1f} s, {cpu:.1f} CPU s, {megabytes:.0f} MB"
        with capsys.disabled():
            print(f"\n{request.param}, {command}: {figures}")
        return seconds, megabytes

    measure.folder = folder
    return measure


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_quick_and_small(measure, command, capsys):
    seconds, megabytes = measure(command, capsys)
    is_report = command.startswith("report")
    if is_report:
        page = (measure.folder / "report.html").read_text()
        assert page.count('class="strip"') == page.count('class="mistake"') >= 25
    assert seconds < (REPORT_SECONDS if is_report else SECONDS)
    assert megabytes < MEGABYTES


def test_writing_all_predictions_takes_flat_memory(measure, capsys):
    _, tenth = measure("predictions --where data.frames=1 --format csv", capsys)
    _, whole = measure("predictions --format csv", capsys)
    assert whole < min(1.5 * tenth, MEGABYTES)
