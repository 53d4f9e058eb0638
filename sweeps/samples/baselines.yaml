description: CoSTEP and its baselines on 150 UCF101 clips
extends: samples/costep
rules:
  # Videos cost more to replay than vectors. These keep 2 of each class's 10.
  - {when: {method.name: [l2p, coda_prompt, pivot]}, set: {method.memory_per_class: 2}}
grid:
  method.name: [nearest_mean, finetune, l2p, coda_prompt, pivot, costep]
  method.diffusion_steps: null
  method.prompt_length: null
table: {rows: method.name}
