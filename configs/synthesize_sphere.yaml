# New HEALPix skies. For your own, write `input: {path: sky.fits, field: 0}`; it needs no bank entry.
task: synthesize
input: {dataset: cosmic_sky, nside: 64}
samples: 2
bounds: [0, null]
output: ../runs/sphere
