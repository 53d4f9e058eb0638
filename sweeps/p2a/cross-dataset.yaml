description: Training on SSv2-Small, Kinetics-100 and HMDB51 in sequence, tested on all five sets
extends: p2a/_base
base:
  protocol: cross_dataset
  tasks:
    sequence: [ssv2-small, kinetics100, hmdb51]
    held_out: [ucf101, ssv2-full]
  train: {shots: 5}
grid:
  method.name: [clip_fsar, p2a]
table: {rows: method.name, metric: [accuracy, backward_transfer, forward_transfer]}
published:
  - source: "P2A, cross-dataset comparison, as reported"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, tasks.sequence: [ssv2-small, kinetics100, hmdb51], eval.ways: 5, eval.shots: 5}
    by: method.name
    values: {clip_fsar: 74.1, p2a: 78.0}
  - source: "P2A, cross-dataset comparison, as reported"
    metric: backward_transfer
    when: {backbone.name: clip-vit-b16, tasks.sequence: [ssv2-small, kinetics100, hmdb51], eval.ways: 5, eval.shots: 5}
    by: method.name
    values: {clip_fsar: -6.2, p2a: -5.8}
  - source: "P2A, cross-dataset comparison, as reported"
    metric: forward_transfer
    when: {backbone.name: clip-vit-b16, tasks.sequence: [ssv2-small, kinetics100, hmdb51], eval.ways: 5, eval.shots: 5}
    by: method.name
    values: {clip_fsar: -13.0, p2a: -7.7}
