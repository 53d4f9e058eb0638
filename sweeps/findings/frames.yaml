description: Eight frames against one, on shapes
extends: toy/p2a/frames
grid:
  data.frames: [1, 8]
  method.name: [prototype, p2a]
