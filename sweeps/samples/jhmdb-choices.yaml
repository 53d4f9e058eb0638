description: CoSTEP's assumed points and its baselines, on validation clips of J-HMDB
extends: samples/jhmdb-incremental
base:
  data: {validation_fraction: 0.3}
  eval: {split: val}
grid:
  method.name: null
  variant:
    nearest_mean: {method.name: nearest_mean}
    ridge: {method.name: ridge}
    finetune: {method.name: finetune}
    l2p: {method.name: l2p}
    l2p, a higher rate: {method.name: l2p, train.lr: 0.005}
    coda_prompt: {method.name: coda_prompt}
    pivot: {method.name: pivot}
    pivot, a higher rate: {method.name: pivot, train.lr: 0.0003}
    costep: {method.name: costep}
    costep, 100 updates: {method: {name: costep, diffusion_updates: 100}}
    costep, noisiest step: {method: {name: costep, last_step_share: 1}}
    costep, replay through g: {method: {name: costep, replay_classifier: true}}
seeds: [0]
table: {rows: variant}
