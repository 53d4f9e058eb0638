description: Accuracy against the number of Monte Carlo samples (Table 7)
extends: costep/_base
grid:
  method.name: [nearest_mean, costep]
  eval.prompt_samples: [1, 5, 10, 20]
table: {rows: eval.prompt_samples, columns: method.name, metric: accuracy}
published:
  - source: "CoSTEP, Table 7"
    metric: accuracy
    when: {backbone.name: clip-vit-b32, data.name: ucf101-vclimb, tasks.count: 10, method.name: costep}
    by: eval.prompt_samples
    values: {1: 96.51, 5: 96.80, 10: 97.02, 20: 96.18}
