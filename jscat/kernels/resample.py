"""Linear resampling between periodic grids that cover the same domain."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jscat.kernels.spectra import Grid


def _interpolate(x: Array, axis: int, size: int) -> Array:
    below, remainder = np.divmod(np.arange(size) * x.shape[axis], size)
    fraction = (remainder / size).astype(x.dtype).reshape(-1, *(1,) * (-1 - axis))
    left, right = (jnp.take(x, (below + step) % x.shape[axis], axis, mode="clip") for step in (0, 1))
    return (1 - fraction) * left + fraction * right


def _average(x: Array, axis: int, size: int) -> Array:
    if x.shape[axis] == 2 * size:
        # The common case has constant weights, and slices are much faster than a scatter.
        rest = (slice(None),) * (-1 - axis)
        centre, between = x[..., ::2, *rest], x[..., 1::2, *rest]
        return centre / 2 + (between + jnp.roll(between, 1, axis)) / 4

    def spread(fine: Array) -> Array:
        coarse = jax.lax.slice_in_dim(fine, 0, size, axis=axis)
        return jax.linear_transpose(lambda y: _interpolate(y, axis, fine.shape[axis]), coarse)(fine)[0]

    return spread(x) / spread(jnp.ones((x.shape[axis], *(1,) * (-1 - axis)), x.dtype))


def resample(x: Array, grid: Grid) -> Array:
    """`x` on another grid: interpolated along axes that grow, averaged under a tent along those that shrink.

    The first sample of each axis stays in place. The weights are positive and sum to one.
    """
    for axis, size in zip(range(-len(grid), 0), grid, strict=True):
        if size != x.shape[axis]:
            x = (_interpolate if size > x.shape[axis] else _average)(x, axis, size)
    return x
