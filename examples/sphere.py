"""A new HEALPix sky, and the statistics of one patch of it."""

import healpy
import jax

import jscat

sky = jscat.datasets.cosmic_sky(nside=64)
bank = jscat.healpix_bank(64, ordering="ring")
result = jscat.synthesize(sky, bank, key=jax.random.key(0), bounds=(0, None))

patch = healpy.query_disc(64, (1, 0, 0), radius=0.4)
s = jscat.covariance(sky[patch], jscat.healpix_bank(64, ordering="ring", pixels=patch))
print(s.to_xarray()[["s2", "valid"]])

axes = jscat.plot.fields([sky, result.fields[0]], titles=["target", "sample"], ordering="ring")
axes[0].figure.savefig("sphere.png", dpi=120, bbox_inches="tight")
