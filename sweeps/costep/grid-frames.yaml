description: Accuracy against the number of frames in the grid (Figure 8)
extends: costep/_base
grid:
  method.name: [nearest_mean, costep]
  # The paper's text gives neither this axis nor the results, only that 25 did best.
  method.grid_frames: [4, 9, 16, 25, 36, 49]
table: {rows: method.grid_frames, columns: method.name, metric: accuracy}
