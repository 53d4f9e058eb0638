description: p2a/main on shapes, with the tiny backbone
extends: [p2a/main, toy/p2a/_base]
grid:
  data.name: [shapes, shapes-2]
