"""A polarised sky with more E than B, and a sample that keeps both spectra."""

import healpy
import jax
import numpy as np

import jscat

np.random.seed(0)
ell = np.arange(96.0)
ee = np.where(ell > 1, (ell + 1) ** -2.0, 0)
_, q, u = healpy.synfast([ee, ee, ee / 3, 0 * ee], 32, new=True) * np.sqrt(jscat.datasets.cosmic_sky(32, growth=0.6))

bank = jscat.healpix_bank(32, ordering="ring", spin=2)
(sample,) = jscat.synthesize(q + 1j * u, bank, key=jax.random.key(0)).fields
for name, p in (("target", q + 1j * u), ("sample", sample)):
    spectra = healpy.anafast([0 * q, p.real, p.imag])
    print(name, "EE and BB, summed over ℓ = 8 to 63:", spectra[1:3, 8:64].sum(-1))
