# Statistics alone. The statistics.nc that this writes can be the input of a synthesis.
task: statistics
input: {dataset: cosmic_web, shape: [128, 192]}
bank: {boundary: periodic}
output: ../runs/statistics
