description: Accuracy against the vectors or videos stored per class (Table 8)
extends: costep/_base
grid:
  method.name: [nearest_mean, l2p, coda_prompt, costep]
  method.memory_per_class: [5, 10, 20]
table:
  rows: method.name
  columns: method.memory_per_class
  metric: accuracy
  labels:
    method.memory_per_class: {5: 5 / class, 10: 10 / class, 20: 20 / class}
published:
  - source: "CoSTEP, Table 8"
    metric: accuracy
    when: {backbone.name: clip-vit-b32, data.name: ucf101-vclimb, tasks.count: 10, method.name: l2p}
    by: method.memory_per_class
    values: {5: 84.43, 10: 85.37, 20: 89.61}
  - source: "CoSTEP, Table 8"
    metric: accuracy
    when: {backbone.name: clip-vit-b32, data.name: ucf101-vclimb, tasks.count: 10, method.name: coda_prompt}
    by: method.memory_per_class
    values: {5: 83.29, 10: 88.39, 20: 92.07}
  - source: "CoSTEP, Table 8"
    metric: accuracy
    when: {backbone.name: clip-vit-b32, data.name: ucf101-vclimb, tasks.count: 10, method.name: costep}
    by: method.memory_per_class
    values: {5: 90.26, 10: 94.49, 20: 96.51}
