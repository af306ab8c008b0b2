"""The objective term that asks a field to have a target's statistics."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jscat.banks.base import Bank
from jscat.pytree import namespace, pytree, static
from jscat.statistics.coefficients import Coefficients
from jscat.statistics.evaluate import Measure
from jscat.statistics.footprint import find_footprint
from jscat.statistics.layers import Layers
from jscat.synthesis.summary import BULK_OCTAVES, FLOOR, TERMS, Summary, has_heavy_tails, summarise
from jscat.synthesis.target import Target, Units, check_suits

# How much each term counts beside the wavelet coefficients.
_STRENGTH = {"scattering": 1.0, "spectrum": 0.25, "histogram": 0.15, "tails": 0.2, "grain": 3.0, "bulk": 1.0}


@pytree
class Match:
    """Σ weight·(feature − goal)² over the terms, as a callable pytree. Build it with `match`.

    Attributes:
        goal, weight: flat arrays by term.
        noise_level: about the loss between two independent fields with the same statistics.
    """

    goal: dict[str, Any]
    weight: dict[str, Any]
    noise_level: float
    bank: Bank
    mask: Any
    quantiles: Any
    units: Units
    measure: Measure = static()

    def __call__(self, field: ArrayLike) -> Array:
        """The loss of one field, in the target's units."""
        return self.loss(self.units.standardise(namespace(field).asarray(field)).astype(self.bank.dtype))

    @jax.jit
    def loss(self, x: Array) -> Array:
        """The loss of standardised real channels."""
        return sum(self.losses(x).values(), jnp.zeros((), x.dtype))

    def losses(self, x: Array) -> dict[str, Array]:
        features = self.features(x)
        return {name: (self.weight[name] * (features[name] - goal) ** 2).sum() for name, goal in self.goal.items()}

    def features(self, x: Array) -> dict[str, Array]:
        layers = Layers(x, self.bank, find_footprint(self.bank, self.mask, None))
        return _flatten(summarise(layers, self.measure, self.quantiles, self.goal))


def _flatten(summary: Summary) -> dict[str, Array]:
    features = {name: values for name, values in summary._asdict().items() if values is not None}
    features |= {name: values.flatten() for name, values in features.items() if isinstance(values, Coefficients)}
    if "spectrum" in features:
        features["spectrum"] = _log_and_coherence(summary.spectrum)
    return {name: values.ravel() for name, values in features.items()}


def _log_and_coherence(spectrum: Any) -> Any:
    """Log powers on the diagonal, and correlation coefficients off it."""
    xp = namespace(spectrum)
    own = xp.stack([spectrum[c, c] for c in range(len(spectrum))])
    own = own + FLOOR * own.max(-1, keepdims=True) + FLOOR**2
    if len(spectrum) == 1:
        return xp.log(own)[None]
    diagonal = np.eye(len(spectrum), dtype=bool)[..., None]
    return xp.where(diagonal, xp.log(own), spectrum / xp.sqrt(own) / xp.sqrt(own)[:, None])


def check_weights(weights: Mapping[str, float] | None) -> dict[str, float]:
    chosen = dict.fromkeys(TERMS, 1.0) | dict(weights or {})
    for name, weight in chosen.items():
        if name not in TERMS:
            raise ValueError(f"There is no term {name!r}. The terms are {', '.join(TERMS)}.")
        if not 0 <= weight < math.inf:
            raise ValueError(f"The weight of {name!r} must be finite and not negative, not {weight!r}.")
    return {name: float(weight) for name, weight in chosen.items() if weight > 0}


def match(
    target: Target, bank: Bank, *, weights: Mapping[str, float] | None = None, mask: ArrayLike | None = None
) -> Match:
    """The loss that `synthesize` minimises, as a function of one field.

    Args:
        target: one described field; for an ensemble, take `target.member(i)`.
        weights: factors on the terms "scattering", "spectrum", "histogram", "tails", "grain" and
            "bulk". 0 switches one off.
        mask: where to measure the field that is being fitted.
    """
    check_suits(target, bank)
    if target.ensemble_shape:
        raise ValueError(f"match takes one field, not an ensemble of {target.ensemble_shape}: use target.member(i).")
    target = target.member(0)
    factors = check_weights(weights)
    if not has_heavy_tails(target.quantiles):
        factors.pop("bulk", None)
    terms = {name: _goal_and_weight(name, target, bank) for name in factors}
    counted = sum(factors[name] * np.count_nonzero(weight) for name, (_, weight) in terms.items())

    def table(values: np.ndarray) -> np.ndarray:
        return np.ravel(values).astype(bank.dtype)

    return Match(
        goal={name: table(goal) for name, (goal, _) in terms.items()},
        weight={name: table(weight * factors[name] * _STRENGTH[name]) for name, (_, weight) in terms.items()},
        noise_level=counted / min(float(target.pixels), bank.size),
        bank=bank,
        mask=None if mask is None else np.broadcast_to(mask, bank.shape).astype(bank.dtype),
        quantiles=target.quantiles.astype(bank.dtype),
        units=dataclasses.replace(target.units, form=target.units.form._replace(shape=bank.shape)),
        measure=target.measure,
    )


def _goal_and_weight(name: str, target: Target, bank: Bank) -> tuple[np.ndarray, np.ndarray]:
    """One term's target values laid out for this bank, and weights that follow their sampling errors."""
    values = getattr(target.summary, name)
    # A wavelet averages over about 2^j pixels on each axis, and a coarse scale has few such patches.
    k = np.array(bank.wavelets.wavenumbers)
    common = min(bank.scales, len(target.wavelets.wavenumbers))
    valid = target.summary.scattering.valid.reshape(-1, len(target.wavelets.wavenumbers))[0, :common]
    by_scale = np.pad(valid, (0, bank.scales - common)) * (k / k[0]) ** len(bank.wavelets.spacing)
    if isinstance(values, Coefficients):
        return _coefficient_term(values, bank.finest(BULK_OCTAVES) if name == "bulk" else bank, by_scale)
    if name == "tails":
        goal = np.pad(values[:, :common], [(0, 0), (0, bank.scales - common), (0, 0)])
        return goal, np.broadcast_to(by_scale[:, None], goal.shape)
    if name == "spectrum":
        centres, modes = bank.bands
        goal = _log_and_coherence(spectrum_in_bands(target, bank))
        measured = (centres > target.bands[0] / 1.1) & (centres < target.bands[-1] * 1.1)
        return goal, np.broadcast_to(measured * np.sqrt(modes / modes.max()), goal.shape)
    weight = np.ones(values.shape)
    if name == "histogram":
        weight[:, :-2] = 1 / (values[:, :-2] * (1 - values[:, :-2]) + 1 / target.pixels)
    return values, weight


def spectrum_in_bands(target: Target, bank: Bank) -> np.ndarray:
    """The target's spectra in this bank's bands, which are other ones on another shape."""
    spectrum = np.asarray(target.summary.spectrum, float)
    if tuple(bank.bands[0]) == target.bands:
        return spectrum

    def interpolate(values: np.ndarray) -> np.ndarray:
        return np.interp(np.log(bank.bands[0]), np.log(target.bands), values)

    moved = np.apply_along_axis(interpolate, -1, _log_and_coherence(spectrum))
    amplitude = np.exp(np.einsum("ccb->cb", moved) / 2)
    return np.where(np.eye(len(moved), dtype=bool)[..., None], 1, moved) * amplitude * amplitude[:, None]


def _coefficient_term(own: Coefficients, bank: Bank, by_scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The target's coefficients and their weights, laid out as this bank's vector."""
    scales = own.labels()["scale"]
    wanted = dataclasses.replace(own, wavelets=bank.wavelets).labels()["scale"]
    factors = own.emphasis(FLOOR).flatten()
    # Lexicographic order is kept among the scales that both have.
    common = min(bank.scales, len(own.wavelets.wavenumbers))
    goal, weight = np.zeros((2, len(wanted)))
    goal[wanted < common] = own.flatten()[scales < common]
    weight[wanted < common] = factors[scales < common].astype(float) ** 2
    return goal, weight * np.append(by_scale, 1)[wanted]
