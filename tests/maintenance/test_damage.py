"""Each kind of file in a store, damaged in each way, under every command."""

import random
import re
import shutil
from pathlib import Path

import pytest

import vcl
from tests.cells import INCREMENTAL, P2A
from tests.command import call_vcl, steps_in_this_process, write_sweep

KINDS = {
    "format": "vcl-store.json",
    "manifest": "datasets/*/1.json",
    "rows": "datasets/*/*.parquet",
    "sweep": "sweeps/few-shot/*",
    "training's marker": "done/{train}.0.json",
    "evaluation's marker": "done/{evaluation}.0.json",
    "provenance": "steps/{train}/*/provenance.json",
    "log": "steps/{train}/*/log.txt",
    "weights": "steps/{train}/*/weights/*",
    "curves": "steps/{train}/*/curves.parquet",
    "episodes": "steps/{evaluation}/*/episodes.parquet",
    "videos": "steps/{incremental}/*/videos.parquet",
    "features": "steps/{incremental}/*/features.parquet",
    "trial": "searches/*/trial-00000.json",
    "rung": "searches/*/rung-00000-*",
}
WAYS = {
    "missing": lambda path, content, at: path.unlink(),
    "empty": lambda path, content, at: path.write_bytes(b""),
    "cut off": lambda path, content, at: path.write_bytes(content[:at]),
    "zeroed": lambda path, content, at: path.write_bytes(content[:at].ljust(len(content), b"\0")),
    "with a hole": lambda path, content, at: path.write_bytes(
        content[:at] + bytes(~it & 255 for it in content[at : at + 4]) + content[at + 4 :]
    ),
}
# The store cannot tell these from what was never written, so they show as not done, or not there.
NEVER_WRITTEN = {"evaluation's marker", "training's marker", "sweep", "rung"}


class Site:
    def __init__(self, folder, store):
        self.folder, self.whole, self.store = folder, Path(store.url), folder / "store"
        search = {"space": {"method.alpha": {"uniform": [0, 1]}}, "trials": 2, "scheduler": "asha"}
        incremental = INCREMENTAL | {"eval.save_features": True}
        self.sweeps = {
            "few-shot": write_sweep(folder / "a.yaml", P2A, grid={"method.alpha": [0, 1]}),
            "incremental": write_sweep(
                folder / "b.yaml", incremental | {"method.name": "finetune"}
            ),
            "search": write_sweep(folder / "c.yaml", P2A, search=search),
        }
        ran = {name: vcl.run(it, store=store.url, name=name) for name, it in self.sweeps.items()}
        self.ids = {
            "train": ran["few-shot"]["train_id"][0],
            "evaluation": ran["few-shot"]["eval_id"][0],
            "incremental": ran["incremental"]["eval_id"][0],
        }
        self._expected = {}

    def commands(self, everything):
        few_shot, incremental, search = self.sweeps.values()
        image, page = f"--out={self.folder}/out.svg", f"--out={self.folder}/out.html"
        yield from [
            ("plan", few_shot, incremental, search),
            ("status", "few-shot", incremental, search),
            ("results", "--format=json"),
            *(("table", sweep, "--format=json") for sweep in ("few-shot", incremental, search)),
            ("compare", few_shot, "--baseline=method.alpha=0", "--json"),
            ("plot", few_shot, "--kind=curves", image),
            ("plot", incremental, "--kind=tasks", image),
            ("explain", self.ids["train"]),
            ("logs", self.ids["train"]),
            ("sweeps", "--stored"),
            ("data", "list"),
            ("data", "show", "four-shapes", "--json"),
        ]
        if everything:
            yield ("plot", incremental, "--kind=tsne", image)
            yield ("report", few_shot, incremental, search, page)
        yield ("run", few_shot, "eval.episodes=21", "method.alpha=0")

    def restore(self):
        shutil.rmtree(self.store, ignore_errors=True)
        shutil.copytree(self.whole, self.store)

    def call(self, *command):
        ran = call_vcl(*command, "--store", self.store)
        for file in self.folder.glob("out.*"):
            ran.stdout += re.sub(r"as of .* UTC", "", file.read_text())
            file.unlink()
        return ran

    def expected(self, everything):
        if everything not in self._expected:
            self.restore()
            self._expected[everything] = {it: self.call(*it) for it in self.commands(everything)}
            assert {ran.returncode for ran in self._expected[everything].values()} == {0}
        return self._expected[everything]

    def damage(self, kind, way):
        self.restore()
        [path] = self.store.glob(KINDS[kind].format(**self.ids))
        content = path.read_bytes()
        WAYS[way](path, content, int(len(content) * random.Random(kind + way).uniform(0.2, 0.8)))
        return str(path)


@pytest.fixture(scope="module")
def site(tmp_path_factory, new_store):
    with steps_in_this_process():
        yield Site(tmp_path_factory.mktemp("site"), new_store())


def cases():
    """By default each kind of file is damaged in one way, and the ways take turns."""
    for number, kind in enumerate(KINDS):
        yield pytest.param(kind, list(WAYS)[(number + 1) % len(WAYS)], False)
        yield from (pytest.param(kind, way, True, marks=pytest.mark.slow) for way in WAYS)


@pytest.mark.parametrize(("kind", "way", "everything"), list(cases()))
def test_a_command_gives_the_undamaged_result_or_names_the_file(site, kind, way, everything):
    expected, path = site.expected(everything), site.damage(kind, way)
    unseen = kind == "log" or (way == "missing" and kind in NEVER_WRITTEN)
    checked = site.call("store", "check")
    if not unseen:
        assert checked.returncode in (1, 2)
        assert Path(path).name in checked.stdout + checked.stderr
    for command, whole in expected.items():
        ran = site.call(*command)
        if ran.stdout == whole.stdout or Path(path).name in ran.stdout + ran.stderr:
            continue
        assert unseen or (way, kind, command) == ("missing", "manifest", ("data", "list")), (
            command,
            ran,
        )
        if command[0] in ("table", "compare", "results", "run"):
            assert numbers_in(ran.stdout) <= numbers_in(whole.stdout), command


def numbers_in(text):
    return set(re.findall(r"\d+\.\d+", text))


@pytest.mark.parametrize(
    ("kind", "redone"),
    [
        ("weights", "1 train and 1"),
        ("episodes", "0 train and 1"),
        ("training's marker", "1 train and 1"),
    ],
)
def test_after_a_repair_the_next_run_redoes_just_those_steps(site, kind, redone):
    site.restore()
    assert site.call("store", "check").returncode == 0
    sweeps = list(site.sweeps.values())
    whole = site.call("run", *sweeps).stdout
    site.damage(kind, "zeroed")
    assert site.call("store", "check", "--repair").returncode == 0
    assert site.call("store", "check").returncode == 0
    again = site.call("run", *sweeps)
    assert f"To run: {redone} evaluate steps." in again.stderr
    assert again.stdout == whole


def test_a_repaired_search_draws_its_trials_again(site):
    site.restore()
    whole = site.call("run", site.sweeps["search"]).stdout
    site.damage("trial", "empty")
    assert site.call("store", "check", "--repair").returncode == 0
    assert site.call("run", site.sweeps["search"]).stdout == whole


def test_a_repair_does_not_bring_back_the_result_before_a_redo(site):
    site.restore()
    site.call("run", site.sweeps["few-shot"], "--redo=evaluate")
    (site.store / f"done/{site.ids['evaluation']}.1.json").write_text("")
    site.call("store", "check", "--repair")
    assert vcl.results("few-shot", store=site.store)["status"].to_list() == ["missing", "done"]
    assert len(list(site.store.glob("damaged/*/done/*"))) == 2


def test_stray_files_are_passed_over(site):
    expected = site.expected(False)
    site.restore()
    for folder in [site.store, *(path for path in site.store.rglob("*") if path.is_dir())]:
        for file in [path for path in folder.iterdir() if path.is_file()]:
            for name in (f"{file.name}~", f"._{file.name}", f"{file.stem} (copy){file.suffix}"):
                (folder / name).write_text("junk")
        for name in ("README.txt", "Thumbs.db", ".DS_Store", "1"):
            (folder / name).write_text("junk")
        (folder / "__pycache__").mkdir(exist_ok=True)
    assert site.call("store", "check").returncode == 0
    for command, whole in expected.items():
        assert site.call(*command).stdout == whole.stdout


def test_the_first_releases_store_is_whole():
    kept = Path(__file__).parents[1] / "store/format-1/store"
    checked = call_vcl("store", "check", "--store", kept)
    assert checked.returncode == 0
    assert "none damaged. 8 steps have no checksums" in checked.stdout
