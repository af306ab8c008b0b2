"""Filtering by FFT, and the mean products of filtered real fields."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from jscat.kernels.chunks import chunk_count, each, map_chunks
from jscat.kernels.gram import gram
from jscat.kernels.reductions import replicate
from jscat.kernels.spectra import Grid, complete, crop, fold, half_shape, multiplicity, wavenumbers


def filter_spectra(
    spectra: Complex[Array, "field *full"], filters: Float[Array, "wavelet *full"], grid: Grid
) -> Complex[Array, "wavelet field point"]:
    """Fields filtered by each real ψ̂, sampled on `grid`."""
    copies, gain = replicate(spectra, len(filters)), filters[:, None] * math.prod(grid)
    products = fold(jax.lax.complex(copies.real * gain, copies.imag * gain), grid)
    return jnp.fft.ifftn(products, axes=range(-len(grid), 0)).reshape(*copies.shape[:2], -1)


def parseval_weights(filters: Sequence[Any], grids: Sequence[Grid]) -> tuple[Any, ...]:
    """By stage, the even and odd parts of ψ̂² on the half spectrum of its grid, as (wavelet, mode)."""
    weights = []
    for table, grid in zip(filters, grids, strict=True):
        modes = [np.rint(k).astype(int) for k in wavenumbers(grid, [2 * np.pi] * len(grid))]
        ahead, behind = (table[:, :, *[sign * m for m in modes]] ** 2 for sign in (1, -1))
        count = (multiplicity(grid) / 2).astype(table.dtype)
        parts = (count * (ahead + behind), count * (ahead - behind))
        weights.append(tuple(part.reshape(-1, math.prod(half_shape(grid))) for part in parts))
    return tuple(weights)


def parseval_gram(spectra: Array, weights: tuple[Array, Array]) -> Complex[Array, "wavelet m m"]:
    return gram(spectra.reshape(len(spectra), -1), *weights)


def weighted_gram(
    spectra: Array, filters: Array, weights: Float[Array, "region scale point"], grid: Grid, sparse: Grid
) -> Complex[Array, "region wavelet m m"]:
    """Weights break Parseval's identity, so the fields go back from spectra on `grid` to points on `sparse`."""
    full = complete(spectra, grid)

    def products(wavelets: Array, scale: Array) -> Array:
        return each(gram)(filter_spectra(full, wavelets, sparse), weights[:, scale].swapaxes(0, 1))

    scales, orientations = filters.shape[:2]
    wavelets = crop(filters, grid, half=False).reshape(-1, *grid)
    count = chunk_count(len(wavelets), len(spectra) * math.prod(sparse) // 2)
    return map_chunks(products, (wavelets, jnp.arange(scales).repeat(orientations)), count).swapaxes(0, 1)
