"""Three wavelets, one of them your own, and how well each bank covers the frequencies."""

import numpy as np
from matplotlib import pyplot

import jscat


def log_gabor(k):
    radius = np.maximum(np.hypot(*k), 1e-9)
    return np.exp(-4 * np.log(radius / 2) ** 2) * np.maximum(k[0] / radius, 0) ** 5


figure, axes = pyplot.subplots(1, 3, figsize=(13, 3.5))
for ax, wavelet in zip(axes, ("morlet", "bump_steerable", log_gabor), strict=True):
    bank = jscat.fourier_bank((128, 256), boundary="periodic", wavelet=wavelet, orientations=6, spacing=(2.0, 1.0))
    jscat.plot.coverage(bank, ax).set_title(bank.wavelets.family)
figure.savefig("wavelets.png", dpi=80, bbox_inches="tight")
