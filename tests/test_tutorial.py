"""The commands of docs/tutorial.md, in order, on generated videos with the `tiny` backbone."""

import re
import shlex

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

    _, _, first_plan, table, comparison, second_plan = blocks(PAGE, "text")
    assert printed["plan"] == [first_plan, second_plan]
    assert without_figures(printed["run"][0]) == without_figures(table)
    # The verdicts, below the header, depend on the videos.
    header = without_figures(comparison.partition("─")[0])
    assert without_figures(printed["compare"][0].partition("─")[0]) == header
    assert r"\begin{tabular}" in (tmp_path / "shots.tex").read_text()
    assert (tmp_path / "shots.png").read_bytes().startswith(b"\x89PNG")
    results = vcl.results(tmp_path / "shots.yaml", store=tmp_path / "vcl-store")
    assert results.filter(results["method.name"] == "p2a")["accuracy"].mean() > 30  # Chance is 20.
