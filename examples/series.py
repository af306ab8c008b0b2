"""A time series with heavy tails and an arrow of time, two wavelets to an octave."""

import jax
import numpy as np

import jscat

x = jscat.datasets.intermittent_series(16384)
bank = jscat.fourier_bank(x.shape, boundary="periodic", per_octave=2)
(sample,) = jscat.synthesize(x, bank, key=jax.random.key(0)).fields

for name, y in (("target", x), ("sample", sample)):
    after, before = np.corrcoef(y[:-1], abs(y[1:]))[0, 1], np.corrcoef(y[1:], abs(y[:-1]))[0, 1]
    print(f"{name}: kurtosis {np.mean(y**4) / y.var() ** 2:.1f}, with the next size {after:.2f}, the last {before:.2f}")
