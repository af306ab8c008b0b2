"""Sharpen blurred, noisy maps with a network trained on pairs, with and without a scattering loss."""

import jax
import numpy as np
from scipy.ndimage import gaussian_filter

import jscat

sharp = np.log([[jscat.datasets.cosmic_web((64, 64), seed)] for seed in range(33)])
noise = np.random.default_rng(0).normal(0, 0.1, sharp.shape)
blurred = gaussian_filter(sharp, 2, mode="wrap", axes=(2, 3)) + noise
bank = jscat.fourier_bank((64, 64), boundary="periodic", scales=3)
network = jscat.MixedScaleDense(inputs=1, outputs=1, boundary="periodic", depth=8)

maps = {"truth": sharp[-1, 0], "input": blurred[-1, 0]}
for name, scattering in (("pixel loss", 0.0), ("pixel and scattering", 0.1)):
    fit = jscat.train_on_pairs(
        network, blurred[:-1], sharp[:-1], key=jax.random.key(0), scattering=scattering, bank=bank
    )
    maps[name] = network.apply(fit.x, blurred[-1])[0]
for name, x in maps.items():
    print(f"{name}: rms error {np.std(x - sharp[-1, 0]):.3f}, finest s2 {jscat.covariance(x, bank).s2[0].mean():.4f}")
axes = jscat.plot.fields(list(maps.values()), titles=list(maps))
axes[0].figure.savefig("image_to_image.png", dpi=70, bbox_inches="tight")
