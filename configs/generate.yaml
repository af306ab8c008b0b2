# Train a one-pass generator on a small map, then draw larger ones from it.
task: generate
input: {dataset: cosmic_web, shape: [128, 128]}
bank: {boundary: periodic}
shape: [256, 256]
samples: 3
output: ../runs/generator
