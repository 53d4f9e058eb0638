description: p2a/cross-dataset on shapes, with the tiny backbone
extends: [p2a/cross-dataset, toy/p2a/_base]
base:
  tasks: {sequence: [shapes, shapes-2, shapes-3], held_out: [shapes-4]}
