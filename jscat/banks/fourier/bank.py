"""The bank protocol on a periodic canvas, by FFT.

The working form is the half spectrum of a real field. Open edges are holes: the field lies in a corner of a
larger canvas.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, PRNGKeyArray, PyTree

from jscat.banks.base import Bank, Footprint
from jscat.banks.directions import frame, probe_directions
from jscat.banks.fourier.products import filter_spectra, parseval_gram, parseval_weights, weighted_gram
from jscat.banks.mothers import CENTRE, WIDTH, Profile, choose_mother, narrowing
from jscat.kernels.pointwise import divide_or_zero
from jscat.kernels.reductions import binned_sum, replicate, sum_rows
from jscat.kernels.resample import resample
from jscat.kernels.smoothing import fill_holes, gaussian, squared_wavenumbers
from jscat.kernels.spectra import (
    Grid,
    complete,
    crop,
    fast_length,
    multiplicity,
    to_field,
    to_spectrum,
    wavenumbers,
)
from jscat.pytree import pytree, static


@pytree
class FourierBank(Bank):
    """See `fourier_bank`. `filters` holds, by stage, ψ̂ as (scale, orientation, *spectrum).

    Attributes:
        gram_weights: what Parseval's sum needs of the filters; `with_filters` derives it anew.
        grids, gram_grids, sparse_grids: by stage, the grids of the first layer, of the second layer's
            spectra, and of its weighted means.
    """

    gram_weights: tuple[tuple[Array, Array], ...]
    band_of_mode: Array
    band_table: tuple[tuple[float, ...], tuple[float, ...]] = static()
    canvas: Grid = static()
    grids: tuple[Grid, ...] = static()
    gram_grids: tuple[Grid, ...] = static()
    sparse_grids: tuple[Grid, ...] = static()
    wavelet: str | Profile = static()

    def with_filters(self, filters: PyTree) -> Self:
        bank = super().with_filters(filters)
        return dataclasses.replace(bank, gram_weights=parseval_weights(filters, self.gram_grids))

    @property
    def _extent(self) -> list[float]:
        return [n * step for n, step in zip(self.canvas, self.wavelets.spacing, strict=True)]

    def _pad(self, x: Array) -> Array:
        widths = [(0, full - n) for n, full in zip(self.shape, self.canvas, strict=True)]
        return jnp.pad(x, [(0, 0)] * (x.ndim - len(widths)) + widths) if self.has_edges else x

    def _by_stage(self, spectrum: Array) -> list[Array]:
        return [spectrum := crop(spectrum, grid) for grid in self.grids]

    def _widths(self, stage: int) -> np.ndarray:
        """The width of the envelope of a Morlet at each of the stage's scales, shaped to broadcast."""
        k = np.array(self.wavelets.wavenumbers)[self.stages[stage]]
        return (WIDTH * CENTRE / k).astype(self.dtype).reshape(-1, *(1,) * len(self.shape))

    def analyse(self, x: Array, support: Array | None) -> list[Array]:
        if support is not None:
            x = fill_holes(self._pad(x), self._pad(support), self.wavelets.spacing)
        return self._by_stage(to_spectrum(x, self.canvas))

    def convolve(self, signal: Array, stage: int) -> Array:
        grid = self.grids[stage]
        waves = filter_spectra(complete(signal, grid), self.filters[stage].reshape(-1, *grid), grid)
        return waves.swapaxes(0, 1).reshape(len(signal), -1, self.orientations, waves.shape[-1])

    def arrange(self, values: Array, stage: int) -> Array:
        grid = self.grids[stage]
        inside = [-(-n * side // full) for n, side, full in zip(self.shape, grid, self.canvas, strict=True)]
        return _corner(values.reshape(*values.shape[:-1], *grid), inside)

    def high_pass(self, signal: Array) -> Array:
        grid = self.grids[0]
        # The square of the discrete Laplacian: compact in pixels, so it does not ring around holes.
        laplacian = sum(jnp.sin(k.astype(self.dtype) / 2) ** 2 for k in wavenumbers(grid, grid, jnp))
        return to_field(signal * laplacian**2, grid).reshape(len(signal), -1)

    def extend(self, stack: Array | None, fields: Array, stage: int) -> Array:
        grid, coarse = self.grids[stage], self.gram_grids[stage]
        added = crop(to_spectrum(fields.reshape(-1, *grid), grid), coarse)
        return added if stack is None else jnp.concatenate([crop(stack, coarse), added])

    def gram(self, signal: Array, waves: Array, stack: Array, stage: int, weights: Array | None) -> Array:
        grid = self.gram_grids[stage]
        spectra = jnp.concatenate([crop(signal, grid), stack])
        if weights is None:
            products = parseval_gram(spectra, self.gram_weights[stage])[None]
        else:
            sparse = self.sparse_grids[stage]
            coarse = resample(resample(weights.reshape(*weights.shape[:2], *self.grids[stage]), grid), sparse)
            coarse = coarse.reshape(*weights.shape[:2], -1)
            coarse = divide_or_zero(coarse, coarse.sum(-1, keepdims=True))
            products = weighted_gram(spectra, self.filters[stage], coarse, grid, sparse)
        return products.reshape(len(products), -1, self.orientations, len(spectra), len(spectra))

    def lower(self, weights: Array) -> list[Array]:
        weights = self._pad(weights)
        return [(weights := resample(weights, grid)).reshape(len(weights), -1) for grid in self.grids]

    def coverage(self, support: Array) -> list[tuple[Array, Array]]:
        maps = []
        spectra = self._by_stage(to_spectrum(self._pad(support), self.canvas))
        for stage, (spectrum, grid) in enumerate(zip(spectra, self.grids, strict=True)):
            width = self._widths(stage)
            k2 = squared_wavenumbers(grid, self._extent, self.dtype)
            known = jnp.clip(2 * to_field(spectrum * gaussian(k2, width / 4), grid), 0, 1)
            width = width * narrowing(self.wavelets.per_octave)
            covered = to_field(to_spectrum(known, grid) * gaussian(k2, width), grid)
            covered = jnp.clip(covered, 0, self._within_edges(grid, width))
            maps.append((known.reshape(len(width), -1), covered.reshape(len(width), -1)))
        return maps

    def _within_edges(self, grid: Grid, width: np.ndarray) -> Array | float:
        """The share of a Gaussian that stays inside the open edges: what wraps around must not count."""
        share: Array | float = 1.0
        for axis, (n, side, full) in enumerate(zip(self.shape, grid, self.canvas, strict=True)):
            if n < full:
                place = jnp.arange(side, dtype=self.dtype) * (full / side) + 0.5
                place = place.reshape(-1, *(1,) * (len(grid) - 1 - axis))
                pixels = width / self.wavelets.spacing[axis]
                share = share * (ndtr(place / pixels) - ndtr((place - n) / pixels))
        return share

    @property
    def bands(self) -> tuple[np.ndarray, np.ndarray]:
        centres, modes = self.band_table
        return np.array(centres), np.array(modes)

    def band_powers(self, signals: list[Array], footprint: Footprint | None) -> Array:
        centres, modes = self.bands
        density = math.prod(self._extent) / modes
        if footprint is None or footprint.tapers is None:
            return self._binned(signals[0][:, None], self.canvas) * density.astype(self.dtype)
        # A window leaks power across a steep spectrum, and so would the fill. So the field is cut into broad
        # bands first, and each is windowed by the taper of its own scale.
        cuts = 0.5 * WIDTH * CENTRE / np.array(self.wavelets.wavenumbers)
        cuts = np.array([[0, *cuts[1:]], [*cuts[1:], 1e6 * max(self._extent)]], self.dtype)
        sums = []
        for stage, scales in enumerate(self.stages):
            grid = self.grids[stage]
            k2 = squared_wavenumbers(grid, self._extent, self.dtype)
            fine, coarse = gaussian(k2, cuts[:, scales].reshape(2, -1, *(1,) * len(grid)))
            copies = replicate(signals[stage], len(scales)).swapaxes(0, 1)
            window = footprint.tapers[stage]
            window = divide_or_zero(window, jnp.sqrt((window**2).mean(-1, keepdims=True)))
            windowed = to_field(copies * (fine - coarse), grid) * window.reshape(len(scales), *grid)
            # Passing the band again removes what the window spread out of it.
            sums.append(self._binned(to_spectrum(windowed, grid) * (fine - coarse), grid))
        fine, coarse = np.exp(-((cuts[..., None] * centres) ** 2) / 2)
        return sum(sums) * (density / ((fine - coarse) ** 4).sum(0)).astype(self.dtype)

    def _binned(self, spectra: Array, grid: Grid) -> Array:
        """By band, the products of half spectra shaped (field, part, *modes), summed over the parts."""
        products = sum_rows(jnp.moveaxis((spectra[:, None] * spectra.conj()).real, 2, 0))
        products = products * multiplicity(grid).astype(self.dtype)
        bins = crop(self.band_of_mode, grid).ravel()
        return binned_sum(products.reshape(*products.shape[:2], -1), bins, len(self.band_table[0]))

    def _interpolate(self, values: Array, grid: Grid) -> Array:
        """Positive values by band as a half spectrum on `grid`, along straight lines in log-log."""
        extent = [n * step for n, step in zip(grid, self.wavelets.spacing, strict=True)]
        k2 = squared_wavenumbers(grid, extent, self.dtype)
        knots = np.log(self.bands[0]).astype(self.dtype)
        interpolate = functools.partial(jnp.interp, jnp.log(k2) / 2, knots)
        return jnp.exp(jax.vmap(interpolate)(jnp.log(jnp.maximum(values, jnp.finfo(self.dtype).tiny))))

    @jax.jit
    def gaussian_field(self, key: PRNGKeyArray, power: Array, detail: Array | None) -> Array:
        # Open axes get room enough that opposite edges are unrelated.
        grid = tuple(n if n == full else fast_length(2 * n) for n, full in zip(self.shape, self.canvas, strict=True))
        noise = to_spectrum(jax.random.normal(key, (len(power), *grid), self.dtype), grid)
        gain = jnp.sqrt(self._interpolate(power / math.prod(self.wavelets.spacing), grid))
        return _corner(to_field((noise * gain).at[:, *(0,) * len(grid)].set(0), grid), self.shape)

    def radial_filter(self, gain: Array) -> Callable[[Array], Array]:
        return _RadialFilter(self._interpolate(gain, self.canvas), self.canvas)

    def response(self, k: np.ndarray) -> np.ndarray:
        ndim = len(self.shape)
        mother = choose_mother(self.wavelet, ndim, self.orientations, self.wavelets.per_octave)
        rays = [frame(np.array(direction)) @ probe_directions(ndim).T for direction in self.wavelets.directions]
        k = np.stack(rays, 1)[:, :, None] * k[:, None]
        return np.array([mother(k * mother.centre / centre) ** 2 for centre in self.wavelets.wavenumbers])


@pytree
class _RadialFilter:
    gain: Array
    canvas: Grid = static()

    def __call__(self, x: Array) -> Array:
        # Mirroring open edges keeps the filter from drawing a step along them.
        widths = [((full - n) // 2, (full - n + 1) // 2) for n, full in zip(x.shape[1:], self.canvas, strict=True)]
        padded = jnp.pad(x, [(0, 0), *widths], mode="symmetric")
        filtered = to_field(to_spectrum(padded, self.canvas) * self.gain, self.canvas)
        return filtered[:, *(slice(before, before + n) for (before, _), n in zip(widths, x.shape[1:], strict=True))]


def _corner(x: Array, shape: Sequence[int]) -> Array:
    return x[..., *map(slice, shape)]
