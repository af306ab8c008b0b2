"""Two related channels: their cross statistics, and a new second channel to go with the first."""

import jax
import numpy as np

import jscat

density = jscat.datasets.cosmic_web((128, 128), growth=1.0)
tracer = np.log(density) + 0.3 * jscat.datasets.gaussian_field(density.shape, seed=1, slope=-2.5)
pair = np.array([density, tracer])
bank = jscat.fourier_bank(density.shape, boundary="periodic")

result = jscat.synthesize(pair, bank, key=jax.random.key(0), channels=True, given={0: density})
for name, fields in (("target", pair), ("sample", result.fields[0])):
    s = jscat.normalize(jscat.cross_covariance(fields, bank, pairs=[(0, 1)]))
    print(name, "correlation by scale:", np.asarray(s.s2[0].real.mean(-1), float).round(2))
