"""A crop with clouds over it: statistics by region, and a complete, larger sample."""

import jax
import numpy as np

import jscat

crop = jscat.datasets.cosmic_web((256, 256), growth=1.0)[:128, :128]
clear = jscat.datasets.gaussian_field(crop.shape, slope=-3.5) < 0.7
seen = np.where(clear, crop, np.nan)
bank = jscat.fourier_bank(crop.shape, boundary="open")

left = np.broadcast_to(np.arange(128) < 64, crop.shape)
halves = jscat.covariance(seen, bank, mask=clear, regions=np.array([left, ~left]))
print("finest s2 by half:", halves.s2[:, 0].mean(-1))

larger = jscat.fourier_bank((128, 256), boundary="periodic")
result = jscat.synthesize(jscat.describe(seen, bank, mask=clear), larger, key=jax.random.key(0))
axes = jscat.plot.fields([seen, result.fields[0]], titles=["observed", "sample"])
axes[0].figure.savefig("holes_and_edges.png", dpi=100, bbox_inches="tight")
