"""The definitions in plain float64 NumPy, at full resolution, sharing no code with the package."""

import itertools

import jax
import numpy as np


def morlets(shape, scales, directions, slant, per_octave=1, spacing=None):
    """ψ̂ by (scale, orientation), on the full spectrum."""
    ndim = len(shape)
    pixel = np.ones(ndim) if spacing is None else np.divide(spacing, max(spacing))
    k = np.stack(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(n) for n in shape], indexing="ij"), -1)
    ratio = 2 ** (-1 / per_octave)
    narrow = (1 + ratio) / (1 - ratio) / 3
    filters = np.empty((scales, len(directions), *shape))
    for j, l in np.ndindex(scales, len(directions)):
        sigma, xi = 0.8 * 2 ** (j / per_octave), 0.75 * np.pi / 2 ** (j / per_octave)
        most = int((xi + 8.5 * max(1, slant) / sigma) / (2 * np.pi) + 0.5)
        band = envelope = 0
        for alias in itertools.product(range(-most, most + 1), repeat=ndim):
            q = (k + 2 * np.pi * np.array(alias)) / pixel
            u = q @ directions[l]
            v2 = (q**2).sum(-1) - u**2
            band = band + np.exp(-(sigma**2) * ((narrow * (u - xi)) ** 2 + v2 / slant**2) / 2)
            envelope = envelope + np.exp(-(sigma**2) * ((narrow * u) ** 2 + v2 / slant**2) / 2)
        filters[j, l] = band - band.flat[0] / envelope.flat[0] * envelope
    return filters


def planar_morlets(shape, scales, orientations=4, **options):
    angles = np.pi * np.arange(orientations) / orientations
    return morlets(shape, scales, np.stack([np.cos(angles), np.sin(angles)], -1), 4 / orientations, **options)


def with_conjugates(filters):
    axes = tuple(range(2, filters.ndim))
    return np.concatenate([filters, np.roll(np.flip(filters, axes), 1, axes)], 1)


def convolve(x, filters):
    """Fields (..., *shape) filtered by each of (orientation, *shape), as (..., orientation, *shape)."""
    axes = tuple(range(1 - filters.ndim, 0))
    return np.fft.ifftn(np.expand_dims(np.fft.fftn(x, axes=axes), -filters.ndim) * filters, axes=axes)


def covariance(x, filters, other=None, weights=None):
    """s1 to s4 of x, or between x and another channel."""
    other = x if other is None else other
    weights = np.ones(x.size) if weights is None else weights.ravel()
    weights = weights / weights.sum()
    scales = range(len(filters))

    def flat(fields):
        return fields.reshape(*fields.shape[: -x.ndim], -1)

    wa, wb = (np.array([convolve(field.astype(complex), f) for f in filters]) for field in (x, other))
    pairs = list(itertools.combinations_with_replacement(scales, 2))
    ya, yb = ({(j, k): flat(convolve(abs(w[j]), filters[k])) for j, k in pairs} for w in (wa, wb))
    return {
        "s1": flat(np.sqrt(abs(wa * wb))) @ weights,
        "s2": flat(wa * wb.conj()) @ weights,
        "s3": np.array([(flat(wa[j2]) * yb[j1, j2].conj()) @ weights for j1, j2 in pairs]),
        "s4": np.array(
            [
                ((ya[j1, j3] * weights).swapaxes(0, 1) @ yb[j2, j3].conj().transpose(1, 2, 0)).transpose(1, 2, 0)
                for j1, j2, j3 in itertools.combinations_with_replacement(scales, 3)
            ]
        ),
    }


def errors(s, expected):
    """Worst relative errors of s1 and s2, and rms errors of s3 and s4 as correlation coefficients."""
    scales = range(len(expected["s1"]))
    pairs = {pair: n for n, pair in enumerate(itertools.combinations_with_replacement(scales, 2))}
    triples = {t: n for n, t in enumerate(itertools.combinations_with_replacement(scales, 3))}
    own = {(j, k): np.einsum("aac->ac", expected["s4"][triples[j, j, k]]).real for j, k in pairs}
    norms = {
        "s3": np.sqrt([own[j1, j2] * expected["s2"][j2].real for j1, j2 in pairs]),
        "s4": np.sqrt([own[j1, j3][:, None] * own[j2, j3] for j1, j2, j3 in triples]),
    }
    first = {name: abs(np.asarray(getattr(s, name)) / expected[name] - 1).max() for name in ("s1", "s2")}
    gaps = {name: abs(np.asarray(getattr(s, name)) - expected[name]) / norm for name, norm in norms.items()}
    return first | {name: np.sqrt(np.mean(gap**2)) for name, gap in gaps.items()}


def gaussian_field(shape, slope, seed):
    k = np.sqrt(sum(np.meshgrid(*[np.fft.fftfreq(n) ** 2 for n in shape], indexing="ij")))
    k.flat[0] = np.inf
    noise = np.fft.fftn(np.random.default_rng(seed).standard_normal(shape))
    field = np.fft.ifftn(noise * k ** (slope / 2)).real
    return field / field.std()


def lognormal_field(shape, seed=0):
    return np.exp(0.7 * gaussian_field(shape, -len(shape) - 0.5, seed))


def increment_kurtosis(x, lags=(1, 2, 4, 8)):
    steps = [np.concatenate([(x - np.roll(x, lag, axis)).ravel() for axis in range(x.ndim)]) for lag in lags]
    return np.array([np.mean(d**4) / np.mean(d**2) ** 2 for d in steps])


def likeness(a, b):
    """The largest correlation of two periodic fields' increments over all shifts: 1 for a copy."""
    a, b = (np.fft.fftn(x - np.roll(x, 1, 0)) for x in (a, b))
    return np.fft.fftn(a * b.conj()).real.max() / np.linalg.norm(a) / np.linalg.norm(b)


def check_gradient(function, *point):
    """Reverse mode against a central difference along one random direction in each argument."""
    rng = np.random.default_rng(0)
    gradients = jax.grad(function, range(len(point)))(*point)
    for n, gradient in enumerate(gradients):
        direction = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), point[n])

        def moved(step, n=n, direction=direction):
            return function(*point[:n], jax.tree.map(lambda p, d: p + step * d, point[n], direction), *point[n + 1 :])

        slope = sum(map(np.vdot, jax.tree.leaves(gradient), jax.tree.leaves(direction)))
        assert slope != 0
        np.testing.assert_allclose((moved(1e-6) - moved(-1e-6)) / 2e-6, slope, rtol=1e-5)
