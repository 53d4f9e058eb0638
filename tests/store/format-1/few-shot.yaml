base:
  data: {name: shapes, frames: 2}
  backbone.name: tiny
  method: {mlp_ratio: 1, alpha: 0}
  train: {epochs: 1, episodes: 2, batch_size: 1, queries: 1}
  eval: {episodes: 10}
grid: {method.name: [prototype, p2a]}
