description: What subspace control and the curriculum each add to LoRA, on HMDB51
extends: p2a/_base
base: {data.name: hmdb51, method.name: p2a}
grid:
  variant:
    LoRA: {method.subspace: none, method.alpha: 0}
    OSC: {method.alpha: 0}
    OSC + easy: {method.curriculum: easy}
    OSC + hard: {method.curriculum: hard}
    OSC + curriculum: {method.curriculum: ranked}
table: {rows: variant, metric: accuracy}
published:
  - source: "P2A, component ablation, as reported"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, data.name: hmdb51, data.frames: 8, eval.ways: 5, eval.shots: 1}
    by: variant
    values: {LoRA: 78.6, OSC: 79.9, OSC + easy: 80.4, OSC + hard: 80.7, OSC + curriculum: 82.3}
