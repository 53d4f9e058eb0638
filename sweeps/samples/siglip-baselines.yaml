description: The few-shot methods that take no gradient steps on J-HMDB, with SigLIP's ViT-B/16
base:
  data: {name: jhmdb, frames: 8, resize: squash}
  backbone: {name: google/siglip-base-patch16-224}
  eval: {precision: bf16}
grid:
  variant:
    zero_shot: {method.name: zero_shot}
    prototype, 1 shot: {method.name: prototype}
    tip_adapter, 1 shot: {method.name: tip_adapter}
    whitened_prototype, 1 shot: {method.name: whitened_prototype, train.precision: bf16}
    prototype, 5 shots: {method.name: prototype, eval.shots: 5}
    tip_adapter, 5 shots: {method.name: tip_adapter, eval.shots: 5}
    whitened_prototype, 5 shots: {method.name: whitened_prototype, train: {precision: bf16, shots: 5}}
table: {rows: variant, metric: accuracy}
