description: Accuracy and inference time against the number of diffusion steps (Table 11)
extends: costep/_base
base: {data.name: hmdb51, eval.timing: true}
grid:
  method.name: [nearest_mean, costep]
  method.diffusion_steps: [10, 25, 50, 100, 150, 200]
table:
  rows: method.diffusion_steps
  columns: method.name
  metric: [accuracy, inference_batch_seconds]
published:
  - source: "CoSTEP, Table 11"
    metric: accuracy
    when: {backbone.name: clip-vit-b32, data.name: hmdb51, tasks.count: 5}
    by: method.diffusion_steps
    values: {10: 52.72, 25: 59.83, 50: 61.70, 100: 61.72, 150: 61.08, 200: 61.74}
  - source: "CoSTEP, Table 11"
    metric: inference_batch_seconds
    when: {backbone.name: clip-vit-b32, data.name: hmdb51, eval.batch_size: 50}
    by: method.diffusion_steps
    values: {10: 0.50, 25: 0.55, 50: 0.67, 100: 0.77, 150: 0.83, 200: 0.88}
