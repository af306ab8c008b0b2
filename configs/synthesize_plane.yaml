# New maps like a simulated cosmic web. For your own map, write `input: path/to/map.npy`.
task: synthesize
input: {dataset: cosmic_web}
bank: {boundary: periodic}
samples: 2
seed: 0
bounds: [0, null]  # a density is never negative
output: ../runs/plane
