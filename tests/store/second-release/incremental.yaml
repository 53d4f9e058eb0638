code: sharper.py
base:
  backbone.name: tiny
  data: {name: four-shapes, frames: 2}
  tasks.count: 2
  train: {epochs: 2, batch_size: 5}
grid:
  method.name: [finetune, ridge, sharper]
seeds: [0, 1]
