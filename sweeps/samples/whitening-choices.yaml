description: What each part of whitened_prototype adds, on validation classes
extends: samples/whitening
base:
  eval: {split: val, ways: 4}
grid:
  benchmark:
    ucf101 on DINOv2: null
    ucf101 on SigLIP: null
    jhmdb on SigLIP: {data: {name: jhmdb, frames: 8}, backbone.name: google/siglip-base-patch16-224}
  method.name: null
  variant:
    prototype: {method.name: prototype}
    Whitened: {method: {name: whitened_prototype, temporal_terms: 0, text_weight: 0}}
    And a temporal term: {method: {name: whitened_prototype, text_weight: 0}}
    And class names: {method.name: whitened_prototype}
table: {columns: variant}
