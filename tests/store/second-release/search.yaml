base:
  method.name: finetune
  backbone.name: tiny
  data: {name: four-shapes, frames: 2, validation_fraction: 0.4}
  tasks.count: 2
  train: {epochs: 1, batch_size: 5}
search:
  space:
    train.lr: {loguniform: [0.001, 0.1]}
  trials: 2
