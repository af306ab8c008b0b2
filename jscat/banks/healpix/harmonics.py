"""Spherical harmonics through healpy, on the host: outside the optimisation loop, or as small tables."""

import healpy
import numpy as np


def _synthesise(alm: np.ndarray, nside: int, spin: int, lmax: int) -> np.ndarray:
    """RING maps from rows of coefficients. For spin, rows are all E then all B, and maps all Q then all U."""
    if not spin:
        return np.array([healpy.alm2map(row, nside, lmax=lmax) for row in alm])
    pairs = [healpy.alm2map_spin([e, b], nside, spin, lmax) for e, b in zip(*np.split(alm, 2), strict=True)]
    return np.concatenate(np.swapaxes(pairs, 0, 1))


def mode_table(nside: int, lmax: int, spin: int) -> tuple[np.ndarray, np.ndarray]:
    """Real orthonormal harmonics by (E or B, mode, Q or U, RING pixel), and each mode's multipole.

    For a scalar, the first and third axes have length one.
    """
    ell, m = healpy.Alm.getlm(lmax)
    parts = 1 + bool(spin)
    modes = [(i, unit) for i in np.flatnonzero(ell >= max(1, spin)) for unit in ((1, 1j) if m[i] else (1,))]
    table = np.empty((parts, len(modes), parts, 12 * nside**2))
    for part, (row, (index, unit)) in ((p, mode) for p in range(parts) for mode in enumerate(modes)):
        alm = np.zeros((parts, len(ell)), complex)
        alm[part, index] = unit / (2**0.5 if m[index] else 1)
        table[part, row] = _synthesise(alm, nside, spin, lmax)
    return table, ell[[index for index, _ in modes]]


def multipole_power(maps: np.ndarray, spin: int) -> np.ndarray:
    """C_ℓ up to 3·nside − 1 of each RING map; for spin, all EE then all BB."""
    lmax = 3 * healpy.npix2nside(maps.shape[-1]) - 1
    if spin:
        pairs = [healpy.map2alm_spin([q, u], spin, lmax) for q, u in zip(*np.split(maps, 2), strict=True)]
        alm = list(np.concatenate(np.swapaxes(pairs, 0, 1)))
    else:
        alm = [healpy.map2alm(row, lmax=lmax, iter=1) for row in maps]
    return np.array([healpy.alm2cl(row) for row in alm])


def gaussian_sky(rng: np.random.Generator, power: np.ndarray, nside: int, spin: int = 0) -> np.ndarray:
    """RING maps with random phases and exactly the given C_ℓ, laid out as `multipole_power` gives them."""
    lmax = power.shape[-1] - 1
    ell, m = healpy.Alm.getlm(lmax)
    real, imag = rng.standard_normal((2, len(power), len(ell)))
    alm = np.where(m > 0, (real + 1j * imag) / 2**0.5, real)
    alm *= np.sqrt(power / [healpy.alm2cl(row) for row in alm])[:, ell]
    return _synthesise(alm, nside, spin, lmax)
