description: costep/temporal on shapes, with the tiny backbone
extends: [costep/temporal, toy/costep/_base]
grid: {tasks.count: [4, 8]}
