description: CoSTEP and its baselines on 150 UCF101 clips
extends: samples/costep
grid:
  method.diffusion_steps: null
  method.prompt_length: null
  # A class has 10 training videos, so the default memory of 20 keeps them all.
  variant:
    nearest_mean: {method.name: nearest_mean}
    finetune: {method.name: finetune}
    l2p, memory 2: {method.name: l2p, method.memory_per_class: 2}
    l2p: {method.name: l2p}
    coda_prompt, memory 2: {method.name: coda_prompt, method.memory_per_class: 2}
    pivot, memory 2: {method.name: pivot, method.memory_per_class: 2}
    pivot: {method.name: pivot}
    costep: {method.name: costep}
  method.name: null
table: {rows: variant}
