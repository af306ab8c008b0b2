"""The bank protocol by FFT. The working form is the half spectrum of a real field."""

import dataclasses
from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jscat.banks.base import Footprint
from jscat.banks.canvas import CanvasBank
from jscat.banks.directions import frame, probe_directions
from jscat.banks.fourier.products import filter_spectra, parseval_gram, parseval_weights, weighted_gram
from jscat.banks.mothers import Profile, choose_mother, narrowing
from jscat.kernels.pointwise import divide_or_zero
from jscat.kernels.resampling import resample
from jscat.kernels.spectra import Grid, complete, crop, to_field, to_spectrum, wavenumbers
from jscat.pytree import pytree, static


@pytree
class FourierBank(CanvasBank):
    """See `fourier_bank`. `filters` holds, by stage, ψ̂ as (scale, orientation, *spectrum).

    Attributes:
        gram_weights: what Parseval's sum needs of the filters; `with_filters` derives it anew.
        gram_grids, sparse_grids: by stage, the grids of the second layer's spectra, and of its weighted means.
    """

    gram_weights: tuple[tuple[Array, Array], ...]
    gram_grids: tuple[Grid, ...] = static()
    sparse_grids: tuple[Grid, ...] = static()
    wavelet: str | Profile = static()

    def with_filters(self, filters: PyTree) -> Self:
        bank = super().with_filters(filters)
        return dataclasses.replace(bank, gram_weights=parseval_weights(filters, self.gram_grids))

    def analyse(self, x: Array, support: Array | None) -> list[Array]:
        return self.canvas.analyse(x, support)

    def convolve(self, signal: Array, stage: int) -> Array:
        grid = self.canvas.grids[stage]
        waves = filter_spectra(complete(signal, grid), self.filters[stage].reshape(-1, *grid), grid)
        return waves.swapaxes(0, 1).reshape(len(signal), -1, self.orientations, waves.shape[-1])

    def arrange(self, values: Array, stage: int) -> Array:
        grid = self.canvas.grids[stage]
        inside = [-(-n * side // full) for n, side, full in zip(self.shape, grid, self.canvas.full, strict=True)]
        return values.reshape(*values.shape[:-1], *grid)[..., *map(slice, inside)]

    def high_pass(self, signal: Array) -> Array:
        grid = self.canvas.grids[0]
        # The square of the discrete Laplacian: compact in pixels, so it does not ring around holes.
        laplacian = sum(jnp.sin(k.astype(self.dtype) / 2) ** 2 for k in wavenumbers(grid, grid, jnp))
        return to_field(signal * laplacian**2, grid).reshape(len(signal), -1)

    def extend(self, stack: Array | None, fields: Array, stage: int) -> Array:
        grid, coarse = self.canvas.grids[stage], self.gram_grids[stage]
        added = crop(to_spectrum(fields.reshape(-1, *grid), grid), coarse)
        return added if stack is None else jnp.concatenate([crop(stack, coarse), added])

    def gram(self, signal: Array, waves: Array, stack: Array, stage: int, weights: Array | None) -> Array:
        grid = self.gram_grids[stage]
        spectra = jnp.concatenate([crop(signal, grid), stack])
        if weights is None:
            products = parseval_gram(spectra, self.gram_weights[stage])[None]
        else:
            coarse = weights.reshape(*weights.shape[:2], *self.canvas.grids[stage])
            for smaller in (grid, self.sparse_grids[stage]):
                coarse = resample(coarse, smaller, "periodic")
            coarse = coarse.reshape(*weights.shape[:2], -1)
            coarse = divide_or_zero(coarse, coarse.sum(-1, keepdims=True))
            products = weighted_gram(spectra, self.filters[stage], coarse, grid, self.sparse_grids[stage])
        return products.reshape(len(products), -1, self.orientations, len(spectra), len(spectra))

    def lower(self, weights: Array) -> list[Array]:
        return self.canvas.lower(weights)

    def coverage(self, support: Array) -> list[tuple[Array, Array]]:
        return self.canvas.coverage(support, narrowing(self.wavelets.per_octave))

    def band_powers(self, signals: list[Array], footprint: Footprint | None) -> Array:
        return self.canvas.band_powers(signals, None if footprint is None else footprint.tapers)

    def response(self, k: np.ndarray) -> np.ndarray:
        ndim = len(self.shape)
        mother = choose_mother(self.wavelet, ndim, self.orientations, self.wavelets.per_octave)
        rays = [frame(np.array(direction)) @ probe_directions(ndim).T for direction in self.wavelets.directions]
        k = np.stack(rays, 1)[:, :, None] * k[:, None]
        return np.array([mother(k * mother.centre / centre) ** 2 for centre in self.wavelets.wavenumbers])
