description: The frame grid against a temporal transformer, on SSv2 (Table 9)
extends: costep/_base
base: {data.name: ssv2}
grid:
  method.name: [nearest_mean, costep]
  method.temporal: [none, transformer, grid]
  tasks.count: [9, 18]
table:
  rows: [method.name, method.temporal]
  columns: tasks.count
  metric: accuracy
  labels:
    tasks.count: {9: 10 × 9 stages, 18: 5 × 18 stages}
published:
  - source: "CoSTEP, Table 9"
    metric: accuracy
    when: {backbone.name: clip-vit-b32, data.name: ssv2, method.temporal: transformer}
    by: tasks.count
    values: {9: 37.73, 18: 34.21}
  - source: "CoSTEP, Table 9"
    metric: accuracy
    when: {backbone.name: clip-vit-b32, data.name: ssv2, method.temporal: grid}
    by: tasks.count
    values: {9: 41.44, 18: 36.60}
