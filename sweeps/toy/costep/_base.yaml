# Scales a CoSTEP sweep down for a CPU.
base:
  data: {name: shapes}
  backbone: {name: tiny}
  tasks: {count: 4}
  train: {epochs: 4, batch_size: 20, micro_batch: 20}
  method: {grid_frames: 4, unet_width: 16, diffusion_updates: 200}
