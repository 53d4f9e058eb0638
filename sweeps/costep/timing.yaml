description: Seconds for a training batch and an inference batch of 50 videos (Table 10)
extends: costep/_base
# The table names no data set, but its 0.67 s recurs in Table 11, which is on HMDB51.
base: {data.name: hmdb51, eval.timing: true}
grid:
  method.name: [l2p, coda_prompt, pivot, costep]
table: {rows: method.name, metric: [train_batch_seconds, inference_batch_seconds]}
published:
  - source: "CoSTEP, Table 10"
    metric: train_batch_seconds
    when: {backbone.name: clip-vit-b32, data.name: hmdb51, train.batch_size: 50}
    by: method.name
    values: {l2p: 0.40, coda_prompt: 0.42, pivot: 0.57, costep: 0.41}
  - source: "CoSTEP, Table 10"
    metric: inference_batch_seconds
    when: {backbone.name: clip-vit-b32, data.name: hmdb51, eval.batch_size: 50}
    by: method.name
    values: {l2p: 0.36, coda_prompt: 0.37, pivot: 0.53, costep: 0.67}
