"""The commands and the notebook of docs/tutorial.md, on generated videos with `tiny`."""

import os
import re
import shlex
import sys

import pytest

import vcl
from tests.command import vcl_command
from tests.pages import blocks
from vcl.data.shapes.actions import ACTIONS
from vcl.data.shapes.generate import video_bytes

PAGE = "docs/tutorial.md"
COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for block in blocks(PAGE, "sh")
    for line in block.splitlines()
    if line.startswith("vcl ")
]
QUICKER = {
    "dinov2-small": "tiny",
    "size: 112": "size: 32",
    "epochs: 5": "epochs: 1",
    "episodes: 1000": "episodes: 100",
}


def write_videos(folder):
    """Ten classes, with the fewest videos that the page allows."""
    for action in sorted(ACTIONS)[:10]:
        (folder / action).mkdir(parents=True)
        for number in range(6):
            name = f"{action}/{number:02}.avi"
            (folder / name).write_bytes(video_bytes("shapes", f"train/{name}"))


def without_figures(text):
    return re.sub(r"[-+−\d.*─]+", " ", text).split()


@pytest.mark.slow
def test_the_commands_lead_from_a_folder_to_a_table_and_a_figure(tmp_path, ray_address):
    write_videos(tmp_path / "videos")
    [sweep] = blocks(PAGE, "yaml")
    for real, quick in QUICKER.items():
        assert real in sweep
        sweep = sweep.replace(real, quick)
    (tmp_path / "shots.yaml").write_text(sweep)

    printed = {}
    for command in COMMANDS:
        cluster = ["--address", ray_address] if command[0] == "run" else []
        ran = vcl_command(*command, *cluster, cwd=tmp_path)
        assert ran.returncode == 0, ran.stderr
        printed.setdefault(command[0], []).append(ran.stdout)

    _, _, first_plan, table, second_plan = blocks(PAGE, "text")
    assert printed["plan"] == [first_plan, second_plan]
    assert without_figures(printed["table"][0]) == without_figures(table)
    assert "95% interval over seeds and videos" in printed["run"][0]
    assert printed["compare"][0].count("p2a, eval.shots=") == 3
    assert r"\begin{tabular}" in (tmp_path / "shots.tex").read_text()
    assert (tmp_path / "shots.png").read_bytes().startswith(b"\x89PNG")
    results = vcl.results(tmp_path / "shots.yaml", store=tmp_path / "vcl-store")
    assert results.filter(results["method.name"] == "p2a")["accuracy"].mean() > 30  # Chance is 20.


@pytest.mark.slow
def test_the_notebook_leads_from_a_dict_to_a_new_videos_class(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    write_videos(tmp_path / "videos")
    action = "ball_bouncing"  # The method averages frames, and no class is this one in reverse.
    (tmp_path / "new.avi").write_bytes(video_bytes("shapes", f"train/{action}/09.avi"))
    *cells, classify = blocks(PAGE, "python")
    for real, quick in QUICKER.items():
        real, quick = (it.replace(": ", '": ') for it in (real, quick))
        assert real in cells[1]
        cells[1] = cells[1].replace(real, quick)
    check = "assert set(vcl.status(sweep)['status']) == {'done'}"
    cells = [f"!vcl {shlex.join(COMMANDS[0])}", *cells, check, "!rm -r vcl-store", classify]
    cells.append("print(*_.row(0))")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(it) for it in cells])
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    nbclient.execute(notebook, cwd=tmp_path, kernel_name="python3", startup_timeout=300)

    _, _, table, comparison, figure, *_, printed = (cell.outputs for cell in notebook.cells)
    assert "shape: (6, " in table[-1].data["text/plain"]
    assert "shape: (3, " in comparison[-1].data["text/plain"]
    assert "image/png" in figure[-1].data
    assert not (tmp_path / "vcl-store").exists()
    path, predicted, score = printed[-1].text.split()
    assert (path, predicted) == ("new.avi", action)
    assert 0.1 < float(score) < 1  # Of ten classes.
