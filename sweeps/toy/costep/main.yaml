description: costep/main on shapes, with the tiny backbone
extends: [costep/main, toy/costep/_base]
grid: {benchmark: null}
