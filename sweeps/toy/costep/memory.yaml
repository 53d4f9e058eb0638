description: costep/memory on shapes, with the tiny backbone
extends: [costep/memory, toy/costep/_base]
grid: {method.memory_per_class: [1, 3, 10]}
