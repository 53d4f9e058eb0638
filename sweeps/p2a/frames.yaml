description: Accuracy against the number of frames, on HMDB51 (Table 13)
extends: p2a/_base
base: {data.name: hmdb51}
grid:
  data.frames: [1, 2, 4, 8, 12, 16]
  method.name: [clip_fsar, p2a]
table: {rows: data.frames, columns: method.name, metric: accuracy}
published:
  - source: "P2A, Table 13"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, data.name: hmdb51, method.name: clip_fsar, eval.ways: 5, eval.shots: 1}
    by: data.frames
    values: {1: 57.7, 2: 63.6, 4: 69.7, 8: 75.8, 12: 74.3, 16: 73.6}
  - source: "P2A, Table 13"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, data.name: hmdb51, method.name: p2a, eval.ways: 5, eval.shots: 1}
    by: data.frames
    values: {1: 62.6, 2: 68.5, 4: 74.3, 8: 82.3, 12: 79.8, 16: 79.1}
