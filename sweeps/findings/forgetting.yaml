description: Subspace control against plain LoRA across three variants of shapes
extends: toy/p2a/cross-dataset
base: {method.name: p2a, train.shots: 1}
grid: {method.subspace: [none, entropy]}
table: {rows: method.subspace}
