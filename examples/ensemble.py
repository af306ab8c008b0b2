"""Samples that reproduce the mean and the scatter of many target maps."""

import jax
import numpy as np

import jscat

maps = np.array([jscat.datasets.cosmic_web((64, 64), seed, growth=1.0) for seed in range(8)])
bank = jscat.fourier_bank((64, 64), boundary="periodic")
samples = jscat.synthesize(maps, bank, key=jax.random.key(0), samples=8).fields

for name, fields in (("targets", maps), ("samples", samples)):
    power = np.log(jscat.covariance(fields, bank).s2.mean(-1))
    print(name, "log s2 by scale:", power.mean(0).round(2), "±", power.std(0).round(2))
