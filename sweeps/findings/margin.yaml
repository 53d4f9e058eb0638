description: Trainings for measuring the margin to the negatives, on shapes
extends: toy/p2a/alpha
grid:
  method.alpha: [0, 0.1, 1]
  data.name: [shapes]
