description: The 5-way models tested on up to 10 ways, on HMDB51 (Table 14)
extends: p2a/_base
base: {data.name: hmdb51}
grid:
  eval.ways: [5, 6, 7, 8, 9, 10]
  method.name: [clip_fsar, p2a]
table: {rows: eval.ways, columns: method.name, metric: accuracy}
published:
  - source: "P2A, Table 14"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, data.name: hmdb51, method.name: clip_fsar, data.frames: 8, eval.shots: 1}
    by: eval.ways
    values: {5: 75.8, 6: 72.1, 7: 69.1, 8: 65.7, 9: 62.6, 10: 60.7}
  - source: "P2A, Table 14"
    metric: accuracy
    when: {backbone.name: clip-vit-b16, data.name: hmdb51, method.name: p2a, data.frames: 8, eval.shots: 1}
    by: eval.ways
    values: {5: 82.3, 6: 74.8, 7: 70.7, 8: 66.9, 9: 65.4, 10: 63.5}
