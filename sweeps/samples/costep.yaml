description: CoSTEP on 150 UCF101 clips in 5 tasks, with real features on a CPU
base:
  data: {name: ucf101-sample, frames: 4, size: 112}
  backbone: {name: dinov2-small}
  tasks: {count: 5}
  train: {epochs: 6, batch_size: 10}
  method: {grid_frames: 4, unet_width: 64, diffusion_updates: 400}
grid:
  method.name: [nearest_mean, costep]
  method.diffusion_steps: [10, 50]
  method.prompt_length: [2, 6]
table:
  rows: [method.name, method.diffusion_steps, method.prompt_length]
  metric: [accuracy, forgetting]
