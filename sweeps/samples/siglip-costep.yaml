description: CoSTEP beside the frozen features on J-HMDB, with SigLIP's ViT-B/16
extends: samples/jhmdb-incremental
base:
  data: {frames: 2, size: 224}
  backbone: {name: google/siglip-base-patch16-224}
  train: {precision: bf16}
  eval: {precision: bf16}
grid:
  method.name: [nearest_mean, ridge, costep]
seeds: [0]
