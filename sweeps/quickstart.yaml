description: P2A and CoSTEP beside their untrained baselines, on generated videos
base:
  data: {name: shapes, frames: 4, resize: squash}
  backbone: {name: tiny}
  eval: {episodes: 1000, batch_size: 50}
  tasks: {count: 4}
  method: {grid_frames: 4, unet_width: 16, diffusion_updates: 100, diffusion_steps: 10}
rules:
  - when: {method.name: p2a}
    set: {train: {episodes: 10, queries: 2, batch_size: 1, lr: 3e-3}}
  - when: {method.name: costep}
    set: {train: {epochs: 2, batch_size: 20, micro_batch: 20}}
grid:
  # Few-shot (5-way, chance 20%), then class-incremental (40 classes, chance 2.5%).
  method.name: [prototype, p2a, nearest_mean, costep]
  # An axis applies to the methods that have its setting.
  method.alpha: [0, 0.1, 1]
  method.prompt_length: [1, 6]
seeds: [0, 1, 2]
table: {rows: [method.name, method.alpha, method.prompt_length], metric: accuracy}
