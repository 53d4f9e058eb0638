description: Subspace control against plain LoRA, trained on kinetics-sample and then on J-HMDB
base:
  protocol: cross_dataset
  tasks: {sequence: [kinetics-sample, jhmdb]}
  data: {frames: 2, size: 112, resize: squash}
  backbone: {name: dinov2-small}
  method: {name: p2a}
  train: {epochs: 10, episodes: 10, shots: 1, queries: 2, batch_size: 1}
grid:
  method.subspace: [none, entropy]
seeds: [0, 1, 2]
table: {rows: method.subspace, metric: [accuracy, backward_transfer, forward_transfer]}
