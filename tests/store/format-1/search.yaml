base:
  data: {name: shapes}
  backbone.name: tiny
  method.name: prototype
  eval: {episodes: 10}
search: {space: {data.frames: {choice: [1, 2]}}, trials: 2}
