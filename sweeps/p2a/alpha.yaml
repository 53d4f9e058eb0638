description: Accuracy against the weight of the contrastive loss (Table 15)
extends: p2a/_base
base: {method.name: p2a}
grid:
  method.alpha: [0, 0.05, 0.1, 0.25, 0.5, 1, 2]
  data.name: [hmdb51, kinetics100]
table: {rows: method.alpha, columns: data.name, metric: accuracy}
published:
  - source: "P2A, Table 15"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, data.name: hmdb51, data.frames: 8, eval.ways: 5, eval.shots: 1}
    by: method.alpha
    values: {0: 79.9, 0.05: 79.2, 0.1: 82.3, 0.25: 81.4, 0.5: 79.2, 1: 79.3, 2: 78.2}
  - source: "P2A, Table 15"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, data.name: kinetics100, data.frames: 8, eval.ways: 5, eval.shots: 1}
    by: method.alpha
    values: {0: 91.8, 0.05: 92.3, 0.1: 93.7, 0.25: 93.5, 0.5: 92.4, 1: 91.6, 2: 90.1}
