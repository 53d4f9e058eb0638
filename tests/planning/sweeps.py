"""Sweep files for tests, and short ways to look at their plans."""

from textwrap import dedent

EXAMPLE = """\
base:
  protocol: few_shot
  data: {name: hmdb51, frames: 8, size: 224}
  backbone: {name: clip-vit-b16}
  train: {epochs: 10, episodes: 2000, ways: 5, shots: 1}
  eval: {episodes: 10000}
rules:
  - {when: {data.name: [ssv2-small, ssv2-full]}, set: {train.episodes: 12000}}
grid:
  variant:
    OSC only: {method.name: p2a, method.alpha: 0}
    P2A: {method.name: p2a, method.alpha: 0.1}
    Frozen: {method.name: prototype}
  eval.ways: [5, 6, 7, 8, 9, 10]
seeds: [0, 1, 2]
table: {rows: eval.ways, columns: variant, metric: accuracy}
"""
P2A = "base: {method.name: p2a, data.name: hmdb51}\n"
COSTEP = "base: {method.name: costep, data.name: ucf101}\n"


def write(folder, text, name="sweep.yaml"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return str(path)


def column(plan, key):
    """The key's value in each cell, or None where the cell lacks it."""
    return [cell.settings.get(key) for cell in plan.cells]


def ids(plan, kind):
    return {step.id for step in plan.steps.values() if step.kind == kind}


def counts(plan):
    return len(plan.cells), len(ids(plan, "train")), len(ids(plan, "evaluate"))
