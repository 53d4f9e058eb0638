# The training that is chosen on validation classes must be the one that is tested.
base:
  data: {name: jhmdb, frames: 2, resize: squash}
  backbone: {name: google/siglip-base-patch16-224}
  method: {name: p2a}
  train: {epochs: 10, episodes: 10, queries: 1, batch_size: 1}
