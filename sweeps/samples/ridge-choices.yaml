description: What ridge's temporal term and class names add, on validation clips
extends: samples/ridge
base:
  data: {validation_fraction: 0.3}
  eval: {split: val}
grid:
  data.name: [jhmdb, ucf101-sample]
  method.name: null
  variant:
    nearest_mean: {method.name: nearest_mean}
    No temporal term: {method: {name: ridge, temporal_terms: 0}}
    The defaults: {method.name: ridge}
    With class names: {method: {name: ridge, text_weight: auto}}
table: {columns: variant}
