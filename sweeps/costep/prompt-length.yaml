description: Accuracy against the length of the prompt (Figure 7)
extends: costep/_base
grid:
  method.name: [nearest_mean, costep]
  # The paper's text gives neither this axis nor the results, only that 6 did best.
  method.prompt_length: [1, 2, 4, 6, 8, 12]
table: {rows: method.prompt_length, columns: method.name, metric: accuracy}
