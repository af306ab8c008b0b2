"""`fourier_bank`: choose a grid for each scale, and sample the wavelets on it."""

import json
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from jscat.banks.base import Wavelets, check_count, check_dtype, check_scales, to_device
from jscat.banks.directions import spread_directions
from jscat.banks.fourier.bank import FourierBank
from jscat.banks.fourier.products import parseval_weights
from jscat.banks.fourier.tables import sample_bands, sample_wavelet
from jscat.banks.grid import check_boundary, check_shape, check_spacing
from jscat.banks.mothers import Profile, choose_mother, narrowing
from jscat.kernels.spectra import Grid, fast_length

# The second layer ignores modes where |ψ̂|² is below 1e-4 of its peak.
_GRAM_AMPLITUDE = 1e-2
# The mean of a modulus over fewer points than this is too noisy, by number of dimensions.
_SHORTEST_SIDE = {1: 1024, 2: 32, 3: 16}
# Octaves on grids this small share one stage: compiling them apart costs more than it saves.
_FOLD_POINTS = 4096


def fourier_bank(
    shape: int | Sequence[int],
    *,
    boundary: str | Sequence[str],
    scales: int | None = None,
    orientations: int | None = None,
    dtype: Any = "float32",
    wavelet: str | Profile = "morlet",
    per_octave: int = 1,
    spacing: float | Sequence[float] = 1.0,
    oversampling: float | Literal["exact"] = 4,
) -> FourierBank:
    """Wavelets applied by FFT, for fields of one, two or three dimensions.

    Args:
        shape: the sides of one field.
        boundary: "periodic" or "open", or one of those per axis.
        scales: the number of octaves. By default ⌊log2(shortest side)⌋ − 1.
        orientations: by default 1, 4 or 6, in one, two or three dimensions.
        dtype: float32, or float64 if JAX has it on.
        wavelet: "morlet", "bump_steerable", or the finest wavelet as a real function of k. It gets an array
            shaped (ndim, ...) in radians per pixel, with k[0] along the wavelet's direction.
        per_octave: the number of wavelets to an octave.
        spacing: the size of a pixel, or its size along each axis.
        oversampling: octave j is computed on a grid of side about `oversampling`·n/2^j, and at most n.
            "exact" keeps every scale at full resolution.

    Example:
        >>> fourier_bank((64, 48), boundary="periodic").scales
        4
    """
    shape = check_shape(shape)
    ndim = len(shape)
    boundary = check_boundary(boundary, ndim, ("periodic", "open"))
    spacing = check_spacing(spacing, ndim)
    dtype = check_dtype(dtype)
    per_octave = check_count("per_octave", per_octave)
    if oversampling != "exact" and not (isinstance(oversampling, int | float) and oversampling >= 2):
        raise ValueError(f"oversampling must be a number of at least 2, or 'exact', not {oversampling!r}.")
    directions = spread_directions(ndim, orientations)
    mother = choose_mother(wavelet, ndim, len(directions), per_octave)

    # The finest wavelet is set by the widest pixel side, so that every axis resolves it.
    stretch = max(spacing) / np.array(spacing)
    shortest = float(min(shape / stretch))
    # The longest wavelength, 8/3 pixels at the finest scale, must fit in the field.
    most = math.floor(math.log2(shortest * 3 / 8) + 1 / per_octave)
    default = math.floor(math.log2(shortest / narrowing(per_octave)) + 1e-9) - 1
    octaves = check_scales(scales, default, most, f"a field of shape {shape}")

    canvas = tuple(
        side if edge == "periodic" else fast_length(side + max(16, side / 8))
        for side, edge in zip(shape, boundary, strict=True)
    )
    band_limit, reach = mother.reach(_GRAM_AMPLITUDE, float(np.finfo(dtype).eps) / 16)
    # A modulus is as wide as a Morlet's even when the wavelet's own band ends sooner.
    sides = canvas / stretch * max(1, band_limit / (2 * np.pi))
    factor = math.inf if oversampling == "exact" else float(oversampling)
    starts, grids, gram_grids = _plan(canvas, sides, factor, octaves)
    # A filtered field fills only half of each side of its grid's spectrum, so every other point will do.
    sparse_grids = tuple(
        tuple(
            n // 2 if n % 2 == 0 and n >= wanted else n
            for n, wanted in zip(grid, sides * factor / 2 ** (start + 1), strict=True)
        )
        for start, grid in zip(starts, gram_grids, strict=True)
    )
    stages = tuple(range(a * per_octave, b * per_octave) for a, b in zip(starts, [*starts[1:], octaves], strict=True))
    dilations = 2 ** (np.arange(octaves * per_octave) / per_octave)

    def table(j: int, grid: Grid) -> list[np.ndarray]:
        return [
            sample_wavelet(mother, direction, stretch * dilations[j], reach, canvas, grid).astype(dtype)
            for direction in directions
        ]

    filters = tuple(np.array([table(j, grid) for j in stage]) for stage, grid in zip(stages, grids, strict=True))
    band, centres, modes = sample_bands(canvas, spacing)
    return FourierBank(
        filters=to_device(filters, dtype),
        shape=shape,
        wavelets=Wavelets(
            geometry="fourier",
            family=mother.name,
            spacing=spacing,
            wavenumbers=tuple((mother.centre / max(spacing) / dilations).tolist()),
            directions=tuple(map(tuple, directions.round(12).tolist())),
            per_octave=per_octave,
        ),
        stages=stages,
        has_edges=canvas != shape,
        settings=json.dumps(
            {"geometry": "fourier", "shape": shape, "boundary": boundary, "scales": octaves}
            | {"orientations": len(directions), "dtype": dtype.name, "wavelet": mother.name.split("-")[0]}
            | {"per_octave": per_octave, "spacing": spacing, "oversampling": oversampling}
        ),
        gram_weights=to_device(parseval_weights(filters, gram_grids), dtype),
        band_of_mode=to_device(band, dtype),
        band_table=(tuple(centres.tolist()), tuple(modes.tolist())),
        canvas=canvas,
        grids=grids,
        gram_grids=gram_grids,
        sparse_grids=sparse_grids,
        wavelet=wavelet,
    )


def _plan(
    canvas: Grid, sides: np.ndarray, oversampling: float, octaves: int
) -> tuple[list[int], tuple[Grid, ...], tuple[Grid, ...]]:
    """Each stage's first octave, its grid for the first layer, and its coarser grid for the second."""

    def fit(wanted: np.ndarray, least: int, within: Grid) -> Grid:
        lengths = [fast_length(max(least, min(w, full))) for w, full in zip(wanted, within, strict=True)]
        # A slight crop is not worth its copy.
        return tuple(n if n < 0.9 * full else full for n, full in zip(lengths, within, strict=True))

    least = _SHORTEST_SIDE[len(canvas)]
    starts, grids, gram_grids = [], [], []
    grid = gram_grid = canvas
    for octave in range(octaves):
        wanted = sides * oversampling / 2**octave
        grid = fit(wanted, least, grid)
        gram_grid = fit(wanted / 2, 16, tuple(map(min, grid, gram_grid)))
        starts.append(octave)
        grids.append(grid)
        gram_grids.append(gram_grid)
        if math.prod(grid) <= min(_FOLD_POINTS, math.prod(canvas) / 16):
            break
    return starts, tuple(grids), tuple(gram_grids)
