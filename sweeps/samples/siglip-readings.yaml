description: P2A's readings, temperatures and scorings on J-HMDB's four validation classes, with SigLIP
extends: samples/_siglip
base:
  eval: {split: val, ways: 4}
grid:
  variant:
    prototype: {method.name: prototype}
    zero_shot: {method.name: zero_shot}
    otam: {}
    otam, by text: {eval.scoring: text}
    otam, fused: {eval.scoring: fused}
    sharp otam: {method.temperature: 0.05}
    sharp otam, by text: {method.temperature: 0.05, eval.scoring: text}
    sharp otam, fused: {method.temperature: 0.05, eval.scoring: fused}
    fast sharp otam: {method.temperature: 0.05, train.lr: 0.001}
    fast sharp otam, by text: {method.temperature: 0.05, train.lr: 0.001, eval.scoring: text}
    fast sharp otam, fused: {method.temperature: 0.05, train.lr: 0.001, eval.scoring: fused}
    sharp text: {method: {reading: text, text_scale: 20, temperature: 0.05}, eval.scoring: text}
    sharp text, fused: {method: {reading: text, text_scale: 20, temperature: 0.05}, eval.scoring: fused}
    head only: {method: {adapted_fraction: 0, alpha: 0}}
    slow head only: {method: {adapted_fraction: 0, alpha: 0}, train.lr: 0.00001}
    fast head only: {method: {adapted_fraction: 0, alpha: 0}, train.lr: 0.001}
table: {rows: variant, metric: accuracy}
