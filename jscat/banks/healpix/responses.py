"""Frequency responses as sums of Gaussians, and the small filters that come closest to them."""

from collections.abc import Sequence

import numpy as np

# Each term is a·exp(−σ²|k − μ|²/2), held as (a, σ, *μ). Without μ it is centred on 0.
Response = tuple[tuple[float, ...], ...]

# A wavelet nearer the Nyquist frequency than this aliases on the sphere's stretched polar pixels.
CENTRE, WIDTH = np.pi / 2, 1.1


def gaussian(width: float, amplitude: float = 1.0) -> Response:
    return ((amplitude, width),)


def morlets(directions: np.ndarray) -> tuple[Response, ...]:
    mean = gaussian(WIDTH, -np.exp(-((WIDTH * CENTRE) ** 2) / 2))
    return tuple(((1.0, WIDTH, *(CENTRE * direction)), *mean) for direction in directions)


def evaluate(response: Response, *k: np.ndarray | float) -> np.ndarray:
    """The response at wavevectors with the given components."""

    def term(amplitude: float, width: float, *centre: float) -> np.ndarray:
        distance2 = sum((a - b) ** 2 for a, b in zip(k, centre or [0] * len(k), strict=True))
        return amplitude * np.exp(-(width**2) * distance2 / 2)

    return np.sum([term(*parameters) for parameters in response], 0)


def fit(
    responses: Sequence[Response], places: np.ndarray, exists: np.ndarray, spread: float, is_complex: bool = False
) -> np.ndarray:
    """Least-squares weights by (..., tap, response) for taps at `places`, shaped (axis, ..., tap).

    Errors count under a Gaussian in k of width `spread`, and a constant field is filtered exactly. If
    `is_complex`, the imaginary parts follow the real ones as further responses.
    """
    s2, ndim = spread**2, len(places)
    normal = np.exp(-s2 / 2 * sum((r[..., None] - r[..., None, :]) ** 2 for r in places))
    # A missing tap is cut loose from the others and asked to be zero.
    normal *= exists[..., None] & exists[..., None, :]
    np.einsum("...tt->...t", normal)[...] = 1 + 1e-6
    distance2 = (places**2).sum(0)

    def projection(amplitude: float, width: float, *centre: float) -> np.ndarray:
        a = width**2 + 1 / s2
        pull = width**2 / a
        size = (
            amplitude
            * (s2 * a) ** (-ndim / 2)
            * np.exp(-pull * np.dot(centre, centre) / (2 * s2) - distance2 / (2 * a))
        )
        return size * np.exp(-1j * pull * sum(map(np.multiply, centre, places))) if centre else size

    wanted = np.stack([sum(projection(*term) for term in response) for response in responses], -1)
    totals = np.array([evaluate(response, *[0.0] * ndim) for response in responses])
    if is_complex:
        wanted, totals = np.concatenate([wanted.real, wanted.imag], -1), np.append(totals, 0 * totals)
    solved = np.linalg.solve(normal, np.concatenate([wanted, np.ones_like(wanted[..., :1])], -1) * exists[..., None])
    weights, flat = solved[..., :-1], solved[..., -1:]
    return weights + flat * (totals - weights.sum(-2, keepdims=True)) / flat.sum(-2, keepdims=True)
