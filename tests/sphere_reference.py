"""The spherical filters pixel by pixel, in float64 and NESTED order: no tiles, no symmetry, no closed forms."""

import functools
import itertools

import healpy as hp
import numpy as np

# The order of healpy's neighbours, as steps in a face's (x, y).
STEPS = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]


def turned(x, y, turns, nside):
    for _ in range(turns):
        x, y = y, nside - 1 - x
    return x, y


def pixel_at(nside, face, x, y):
    """The pixel at coordinates that may spill into the next face, or -1. healpy says how faces are joined."""
    found = hp.xyf2pix(nside, x % nside, y % nside, face, nest=True)
    for own, (direction, (sx, sy)) in itertools.product(range(12), enumerate(STEPS)):
        here = (face == own) & (x // nside == sx) & (y // nside == sy)
        edge = ((nside - 1) * (sx > 0), (nside - 1) * (sy > 0))
        beyond = hp.get_all_neighbours(nside, hp.xyf2pix(nside, *edge, own, nest=True), nest=True)[direction]
        if beyond < 0:
            found[here] = -1
            continue
        *place, other = hp.pix2xyf(nside, beyond, nest=True)
        stepped = ((edge[0] + sx) % nside, (edge[1] + sy) % nside)
        turns = next(k for k in range(4) if turned(*stepped, k, nside) == tuple(place))
        found[here] = hp.xyf2pix(nside, *turned(x[here] % nside, y[here] % nside, turns, nside), other, nest=True)
    return found


def bearing(theta, phi, to_theta, to_phi):
    """The great circle's direction at the first point, from south towards east."""
    turn = to_phi - phi
    south = np.cos(theta) * np.sin(to_theta) * np.cos(turn) - np.sin(theta) * np.cos(to_theta)
    return np.arctan2(np.sin(to_theta) * np.sin(turn), south)


@functools.cache
def stencil(nside, source, offsets, responses, spread):
    """Taps, fitted weights and turns of frame for every pixel. A response is a sum of Gaussians (a, σ, μ)."""
    pixels = np.arange(12 * nside**2)
    x, y, face = (v[:, None] for v in hp.pix2xyf(nside, pixels, nest=True))
    dx, dy = np.array(list(itertools.product(offsets, repeat=2))).T
    ratio = source // nside
    taps = pixel_at(source, face + 0 * dx, ratio * x + dx, ratio * y + dy)
    exists = taps >= 0
    here = [v[:, None] for v in hp.pix2ang(nside, pixels, nest=True)]
    there = hp.pix2ang(source, np.maximum(taps, 0), nest=True)
    haversine = np.sin((there[0] - here[0]) / 2) ** 2
    haversine = haversine + np.sin(here[0]) * np.sin(there[0]) * np.sin((there[1] - here[1]) / 2) ** 2
    distance = 2 * np.arcsin(np.sqrt(haversine)) / hp.nside2resol(source)
    angle = bearing(*here, *there)
    place = distance * np.array([np.cos(angle), np.sin(angle)])
    turn = np.where(distance > 1e-9, angle - bearing(*there, *here), 0)

    k = np.arange(-8, 8.01, 0.25)
    density = np.exp(-((k / spread) ** 2) / 2)
    waves = np.exp(-1j * place[..., None] * k) * density / density.sum()
    size = taps.shape[1]
    system = np.zeros((len(pixels), size + 1, size + 1))
    gaps = ((place[..., None] - place[..., None, :]) ** 2).sum(0)
    system[:, :size, :size] = np.exp(-(spread**2) * gaps / 2) * exists[:, None] * exists[..., None]
    system[:, range(size), range(size)] = 1 + 1e-6
    system[:, size, :size] = system[:, :size, size] = exists
    wanted = np.zeros((len(pixels), size + 1, len(responses)), complex)
    for n, response in enumerate(responses):
        for amplitude, width, centre in response:
            along = [waves[axis] @ np.exp(-((width * (k - centre[axis])) ** 2) / 2) for axis in (0, 1)]
            wanted[:, :size, n] += amplitude * along[0] * along[1] * exists
            wanted[:, size, n] += amplitude * np.exp(-((width * np.hypot(*centre)) ** 2) / 2)
    return taps, np.linalg.solve(system, wanted)[:, :size], turn


def apply(x, taps, weights, turn, spin):
    values = x[..., taps] * (np.exp(1j * spin * turn) if spin else 1)
    return np.einsum("...pt,pto->...op", values, weights)


def wavelets(x, spin=0):
    centres = np.pi / 2 * np.array([[np.cos(a), np.sin(a)] for a in np.pi * np.arange(4) / 4])
    mean = (-np.exp(-((1.1 * np.pi / 2) ** 2) / 2), 1.1, (0, 0))
    nside = hp.npix2nside(x.shape[-1])
    taps, weights, turn = stencil(nside, nside, range(-2, 3), tuple(((1, 1.1, tuple(c)), mean) for c in centres), 0.9)
    return apply(x, taps, np.concatenate([weights, weights.conj()], -1) if spin else weights, turn, spin)


def down(x, spin=0):
    nside = hp.npix2nside(x.shape[-1])
    taps, weights, turn = stencil(nside // 2, nside, range(-2, 4), (((1, 1.1, (0, 0)),),), 0.8)
    return apply(x, taps, weights.real, turn, spin)[..., 0, :]


def first_layer(x, scales, spin=0):
    levels = itertools.accumulate(range(scales - 1), lambda level, _: down(level, spin), initial=x)
    return [wavelets(level, spin) for level in levels]


def covariance(x, scales):
    w = first_layer(x, scales)
    y = {(j, j + n): layer for j in range(scales) for n, layer in enumerate(first_layer(abs(w[j]), scales - j))}
    tuples = functools.partial(itertools.combinations_with_replacement, range(scales))
    return {
        "s1": np.array([abs(layer).mean(-1) for layer in w]),
        "s2": np.array([(abs(layer) ** 2).mean(-1) for layer in w]),
        "s3": np.array([(w[b] * y[a, b].conj()).mean(-1) for a, b in tuples(2)]),
        "s4": np.array([(y[a, c][:, None] * y[b, c].conj()).mean(-1) for a, b, c in tuples(3)]),
    }
