description: costep/grid-frames on shapes, with the tiny backbone
extends: [costep/grid-frames, toy/costep/_base]
grid: {method.grid_frames: [1, 4, 9, 16]}
