code: signed.py
base:
  backbone.name: tiny
  data: {name: shapes, frames: 2}
  eval.episodes: 20
  train: {epochs: 1, episodes: 3, batch_size: 3, ways: 3, queries: 1, lr: 1.0e-3}
grid:
  method.name: [prototype, p2a, signed]
