"""Describe a map, make new ones from the description alone, and draw the README's picture."""

import jax

import jscat

x = jscat.datasets.cosmic_web((256, 256))
bank = jscat.fourier_bank(x.shape, boundary="periodic")
print(jscat.covariance(x, bank))

target = jscat.describe(x, bank)
result = jscat.synthesize(target, bank, key=jax.random.key(0), samples=2, bounds=(0, None))
print(result)

axes = jscat.plot.fields([x, *result.fields], titles=["target", "sample 0", "sample 1"])
axes[0].figure.savefig("plane.png", dpi=80, bbox_inches="tight")
