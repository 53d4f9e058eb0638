description: p2a/alpha on shapes, with the tiny backbone
extends: [p2a/alpha, toy/p2a/_base]
grid:
  data.name: [shapes, shapes-2]
