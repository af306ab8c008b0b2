"""The statistics that synthesis matches: wavelet coefficients, and three cheap ones that these leave loose."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jscat.kernels.chunks import chunk_count, sum_chunks
from jscat.kernels.reductions import contract
from jscat.statistics.coefficients import Coefficients
from jscat.statistics.evaluate import Measure
from jscat.statistics.layers import Layers

TERMS = ("scattering", "spectrum", "histogram", "tails", "grain")
# Powers of a standardised field below this are rounding noise.
FLOOR = 1e-12
_LEVELS = 25


class Summary(NamedTuple):
    """Statistics of standardised real channels. A term that is switched off is None.

    Attributes:
        tails: log(⟨U⁴⟩/⟨U²⟩²).
        histogram: the smoothed share of the pixels below each of the target's inner quantiles.
        grain: log(⟨|h|⟩/√⟨h²⟩) for the high-pass h. Without it, that power spreads as noise over quiet areas.
    """

    scattering: Coefficients | Any
    spectrum: Float[Array, "channel channel band"] | Any
    histogram: Float[Array, "channel level"] | Any
    tails: Float[Array, "channel scale orientation"] | Any
    grain: Float[Array, " channel"] | Any


def quantile_levels(pixels: int) -> np.ndarray:
    """Probabilities from 0 to 1, evenly spaced in the normal deviate out to the last few pixels."""
    from scipy.special import ndtr, ndtri

    reach = -ndtri(min(0.1, 4 / pixels))
    return np.concatenate([[0], ndtr(np.linspace(-reach, reach, _LEVELS)), [1]])


def summarise(layers: Layers, measure: Measure, quantiles: Array, terms: Collection[str] = TERMS) -> Summary:
    def coefficients() -> Coefficients:
        result = measure(layers)
        return jax.tree.map(lambda leaf: leaf[0] if result.pairs else leaf[0, 0], result)

    return Summary(
        coefficients() if "scattering" in terms else None,
        layers.bank.band_powers(layers.signals, layers.footprint)[0] if "spectrum" in terms else None,
        _histogram(layers, quantiles) if "histogram" in terms else None,
        _tails(layers) if "tails" in terms else None,
        _grain(layers) if "grain" in terms else None,
    )


def _tails(layers: Layers) -> Array:
    fourth = layers.mean(lambda stage: layers.envelopes[stage] ** 4)[0]
    return jnp.log(fourth + FLOOR**2) - 2 * jnp.log(layers.power[0] + FLOOR)


def _grain(layers: Layers) -> Array:
    squares = layers.bank.high_pass(layers.signals[0]) ** 2

    def mean(values: Array) -> Array:
        return values.mean(-1) if layers.footprint is None else contract("ck,k->c", values, layers.footprint.weights[0][0, 0])

    power = mean(squares) + FLOOR
    # Rounding off the modulus at a tenth of its rms keeps the loss smooth.
    return jnp.log(mean(jnp.sqrt(squares / power[:, None] + EPS[0])))


EPS=[0.01]
def _histogram(layers: Layers, quantiles: Array) -> Array:
    x = layers.x.reshape(len(layers.x), -1)
    weights = jnp.full(x.shape[1], 1 / x.shape[1], x.dtype) if layers.footprint is None else layers.footprint.pixels[0]
    centres = quantiles[:, 1:-1]
    # Each step is as wide as the gaps beside it, and never so narrow that tied values make the loss stiff.
    gaps = jnp.minimum(quantiles[:, 2:] - centres, centres - quantiles[:, :-2])
    slopes = 1 / jnp.maximum(gaps, 0.02)

    def shares(values: Array, weights: Array) -> Array:
        steps = jnp.tanh((centres[..., None] - values[:, None]) * slopes[..., None])
        return contract("cqk,k->cq", 0.5 + 0.5 * steps, weights)

    return sum_chunks(shares, x, weights, chunk_count(x.shape[1], centres.size))
