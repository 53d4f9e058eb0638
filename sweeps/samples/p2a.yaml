description: P2A on 220 Kinetics clips, with real features on a CPU
base:
  data: {name: kinetics-sample, size: 112}
  backbone: {name: dinov2-small}
  train: {epochs: 10, episodes: 10, queries: 2, batch_size: 1, crop: center}
  eval: {episodes: 10000}
grid:
  method.name: [prototype, p2a]
  method.alpha: [0, 0.1]
  data.frames: [2, 4]
  eval.ways: [3, 5]
table: {rows: [method.name, method.alpha], columns: [data.frames, eval.ways], metric: accuracy}
