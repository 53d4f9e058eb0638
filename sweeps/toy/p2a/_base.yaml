# Scales a P2A sweep down for a CPU. The learning rates were chosen on the validation classes.
base:
  data: {name: shapes}
  backbone: {name: tiny}
  train: {epochs: 10, episodes: 10, queries: 2, batch_size: 1}
  eval: {episodes: 1000}
rules:
  - {when: {method.name: p2a}, set: {train.lr: 3.0e-3}}
  - {when: {method.name: clip_fsar}, set: {train.lr: 3.0e-4}}
