description: The trainings whose margin to the negatives is measured, on shapes
extends: toy/p2a/alpha
grid:
  method.alpha: [0, 0.1, 1]
  data.name: [shapes]
