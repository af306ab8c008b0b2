"""A three-dimensional cosmic web, beside a Gaussian field."""

import jax

import jscat

x = jscat.datasets.cosmic_web((64, 64, 64))
bank = jscat.fourier_bank(x.shape, boundary="periodic")
(sample,) = jscat.synthesize(x, bank, key=jax.random.key(0), bounds=(0, None)).fields

gaussian = x.mean() + x.std() * jscat.datasets.gaussian_field(x.shape, slope=-3.0)
axes = jscat.plot.fields([x, sample, gaussian], titles=["target", "sample", "Gaussian"])
axes[0].figure.savefig("cube.png", dpi=80, bbox_inches="tight")
