description: Whitened prototypes beside plain ones, on three samples and two backbones
base:
  data: {frames: 4, resize: squash}
grid:
  benchmark:
    jhmdb on DINOv2: {data: {name: jhmdb, size: 112}, backbone.name: dinov2-small}
    kinetics on DINOv2: {data: {name: kinetics-sample, size: 112}, backbone.name: dinov2-small}
    kinetics on SigLIP: {data.name: kinetics-sample, backbone.name: google/siglip-base-patch16-224}
    ucf101 on DINOv2: {data: {name: ucf101-sample, size: 112}, backbone.name: dinov2-small}
    ucf101 on SigLIP: {data.name: ucf101-sample, backbone.name: google/siglip-base-patch16-224}
  method.name: [prototype, whitened_prototype]
table: {rows: benchmark, columns: method.name, metric: accuracy}
