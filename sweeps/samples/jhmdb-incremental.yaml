description: The class-incremental methods on J-HMDB in 7 tasks, cut down for a CPU
base:
  data: {name: jhmdb, frames: 4, size: 112, resize: squash}
  backbone: {name: dinov2-small}
  tasks: {count: 7}
  train: {epochs: 4, batch_size: 10}
  method: {grid_frames: 4, unet_width: 64, diffusion_updates: 400}
grid:
  method.name: [nearest_mean, ridge, finetune, l2p, coda_prompt, pivot, costep]
seeds: [0, 1, 2]
table: {rows: method.name, metric: [accuracy, forgetting, prompt_accuracy]}
