# Settings shared by all CoSTEP experiments. The methods' own defaults are the paper's.
base:
  protocol: class_incremental
  data: {name: ucf101-vclimb, frames: 8, resize: squash}
  backbone: {name: clip-vit-b32}
  train: {batch_size: 50}
  eval: {batch_size: 50}
rules:
  - {when: {data.name: ucf101-vclimb}, set: {tasks.order: dataset}}
  - {when: {data.name: hmdb51}, set: {tasks.order: tcd, tasks.base_classes: 26, tasks.count: 5}}
  - {when: {data.name: ssv2}, set: {tasks.order: tcd, tasks.base_classes: 84, tasks.count: 9}}
seeds: [0, 1, 2]
