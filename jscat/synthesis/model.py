"""How the numbers that the optimiser moves become a field."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jscat.banks.base import Bank
from jscat.pytree import pytree
from jscat.synthesis.match import spectrum_in_bands
from jscat.synthesis.summary import FLOOR, quantile_levels
from jscat.synthesis.target import Target


@pytree
class FieldModel:
    """x = constrain(start + smooth(z)), for standardised real channels.

    `smooth` has a gain of about P(k)^¼. Moving z rather than pixels half-whitens the problem, which reaches a
    given loss in about a quarter of the steps; whitening fully is little better than not at all.
    """

    start: Float[Array, "channel *shape"]
    smooth: Callable[[Array], Array]
    constraints: tuple[Callable[[Array], Array], ...] = ()

    def __call__(self, z: Array) -> Array:
        x = self.start + self.smooth(z)
        for constrain in self.constraints:
            x = constrain(x)
        return x


@pytree
class Bounded:
    """Reflects values at their bounds. Unlike clipping, it leaves no pixel without a gradient."""

    low: Any
    high: Any

    def __call__(self, x: Array) -> Array:
        if self.low is not None:
            x = jnp.where(x < self.low, 2 * self.low - x, x)
        if self.high is not None:
            x = jnp.where(x > self.high, 2 * self.high - x, x)
        return jnp.clip(x, self.low, self.high) if self.low is not None and self.high is not None else x


@pytree
class KeepPixels:
    """Holds a field to `values` wherever `keep` is true."""

    keep: Any
    values: Any

    def __call__(self, x: Array) -> Array:
        return jnp.where(self.keep, self.values, x)


def own_power(target: Target, bank: Bank) -> np.ndarray:
    power = np.einsum("ccb->cb", spectrum_in_bands(target, bank))
    return power + FLOOR * power.max(-1, keepdims=True) + FLOOR**2


def half_whitening(power: np.ndarray, bank: Bank) -> Callable[[Array], Array]:
    modes = bank.bands[1]
    gain = power ** 0.22
    return _radial_filter(bank, (gain / np.sqrt(gain**2 @ modes / modes.sum())[:, None]).astype(bank.dtype))


@jax.jit
def _radial_filter(bank: Bank, gain: Array) -> Callable[[Array], Array]:
    return bank.radial_filter(gain)


def random_start(key: PRNGKeyArray, target: Target, bank: Bank) -> np.ndarray:
    """A Gaussian field with the target's spectrum, its values then bent to the target's quantiles."""
    noise = np.asarray(bank.gaussian_field(key, own_power(target, bank).astype(bank.dtype), target.detail))
    levels = quantile_levels(int(np.prod(target.units.form.shape)))
    bent = [np.interp(x, np.quantile(x, levels), q) for x, q in zip(noise, target.quantiles, strict=True)]
    return np.array(bent, bank.dtype)
