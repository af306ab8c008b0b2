"""The arguments that every bank on a regular grid shares."""

from collections.abc import Sequence

import numpy as np

from jscat.banks.base import check_count
from jscat.kernels.spectra import Grid


def check_shape(shape: int | Sequence[int]) -> Grid:
    sides = tuple(np.atleast_1d(shape).tolist())
    if not 1 <= len(sides) <= 3:
        raise ValueError(f"shape must have 1, 2 or 3 sides (leave out batch and channel axes), not {shape}.")
    return tuple(check_count("each side of shape", side) for side in sides)


def check_boundary(boundary: str | Sequence[str], ndim: int, choices: Sequence[str]) -> tuple[str, ...]:
    each = tuple(boundary) if isinstance(boundary, list | tuple) else (boundary,) * ndim
    if len(each) != ndim or not all(name in choices for name in each):
        raise ValueError(
            f"boundary must be {' or '.join(map(repr, choices))}, or one of those for each of the "
            f"{ndim} axes, not {boundary!r}."
        )
    return tuple(map(str, each))


def check_spacing(spacing: float | Sequence[float], ndim: int) -> tuple[float, ...]:
    each = np.asarray(spacing, float)
    if each.shape not in ((), (ndim,)) or not np.all(np.isfinite(each) & (each > 0)):
        raise ValueError(f"spacing must be one positive number, or {ndim} of them, not {spacing!r}.")
    return tuple(np.broadcast_to(each, ndim).tolist())
