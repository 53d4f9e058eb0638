description: Ridge regression beside class means, on three samples and two backbones
base:
  data: {frames: 4, size: 224, resize: squash}
  tasks: {count: 5}
rules:
  - {when: {backbone.name: dinov2-small}, set: {data.size: 112}}
  - {when: {data.name: jhmdb}, set: {tasks.count: 7}}
  - {when: {data.name: jhmdb, backbone.name: google/siglip-base-patch16-224}, set: {data.frames: 8}}
  # It has no test subset.
  - {when: {data.name: kinetics-sample}, set: {data.validation_fraction: 0.3, eval.split: val}}
grid:
  data.name: [jhmdb, ucf101-sample, kinetics-sample]
  backbone.name: [dinov2-small, google/siglip-base-patch16-224]
  method.name: [nearest_mean, ridge]
table: {rows: [data.name, backbone.name], columns: method.name, metric: accuracy}
