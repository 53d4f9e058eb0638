base:
  data: {name: four-shapes, frames: 2}
  backbone.name: tiny
  method.name: finetune
  tasks.count: 2
  train.epochs: 1
seeds: [0, 1]
