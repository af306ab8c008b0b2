import itertools

import jax
import numpy as np
import optax
import pytest
from scipy import ndimage

import jscat
from tests import reference


def plain_layers(x, kernels):
    for real, imag in kernels:
        yield np.array(
            [ndimage.convolve(x, kernel, mode="wrap") for kernel in np.asarray(real) + 1j * np.asarray(imag)]
        )
        for axis in range(x.ndim):
            x = ndimage.convolve1d(x, np.array([1, 4, 6, 4, 1]) / 16, axis, mode="wrap").take(
                range(0, x.shape[axis], 2), axis
            )


@pytest.mark.parametrize(("shape", "taps"), [((16, 24), 5), ((64,), 7), ((8, 8, 12), 3)])
def test_equals_the_plain_pyramid(x64, shape, taps):
    x = reference.lognormal_field(shape)
    bank = jscat.stencil_bank(shape, boundary="periodic", dtype="float64", taps=taps, scales=2)
    w = [layer.reshape(len(layer), -1) for layer in plain_layers(x, bank.filters)]
    y = {}
    for j, layer in enumerate(plain_layers(x, bank.filters)):
        for n, maps in enumerate(zip(*(plain_layers(abs(u), bank.filters[j:]) for u in layer), strict=True)):
            y[j, j + n] = np.reshape(maps, (len(layer), len(layer), -1))
    expected = {
        "s1": np.array([abs(layer).mean(-1) for layer in w]),
        "s2": np.array([(abs(layer) ** 2).mean(-1) for layer in w]),
        "s3": np.array([(w[b] * y[a, b].conj()).mean(-1) for a, b in y]),
        "s4": np.array(
            [
                (y[a, c][:, None] * y[b, c].conj()).mean(-1)
                for a, b, c in itertools.combinations_with_replacement(range(2), 3)
            ]
        ),
    }
    assert max(reference.errors(jscat.covariance(x, bank), expected).values()) < 1e-10


def test_wavelets_point_the_same_way_as_the_fourier_banks():
    wave = np.cos(np.pi / 4 * np.add.outer(np.arange(32), np.arange(32)))
    ours, theirs = (
        build((32, 32), boundary="periodic", scales=1) for build in (jscat.stencil_bank, jscat.fourier_bank)
    )
    a, b = (np.asarray(jscat.wavelet_transform(wave, bank)[0]) for bank in (ours, theirs))
    assert abs(a).mean((1, 2)).argmax() == 1
    assert np.vdot(a[1], b[1]).real > 0.95 * np.linalg.norm(a[1]) * np.linalg.norm(b[1])
    assert jscat.frequency_coverage(ours, [0.75 * np.pi]).least[0] > 0.5


def test_an_open_crop_of_odd_size_has_the_statistics_of_its_region():
    x, region = np.array([reference.gaussian_field((256, 256), -3, seed) for seed in range(6)]), np.zeros((1, 256, 256))
    region[0, :161, :150] = 1
    within = jscat.covariance(x, jscat.stencil_bank((256, 256), boundary="periodic", scales=3), regions=region)
    crop = jscat.covariance(x[:, :161, :150], jscat.stencil_bank((161, 150), boundary="open", scales=3))
    np.testing.assert_allclose(crop.s2.mean(0), within.s2[:, 0].mean(0), rtol=0.05)


def test_synthesis_from_a_masked_target():
    x, bank = reference.lognormal_field((48, 48)), jscat.stencil_bank((48, 48), boundary="periodic", scales=2)
    mask = np.arange(48) > 5
    (sample,) = jscat.synthesize(np.where(mask, x, np.nan), bank, mask=mask, key=jax.random.key(0), steps=80).fields
    np.testing.assert_allclose(reference.increment_kurtosis(sample), reference.increment_kurtosis(x), rtol=0.3)


@pytest.mark.parametrize("build", [jscat.stencil_bank, jscat.fourier_bank])
def test_optax_trains_the_filters(build):
    x, bank = reference.lognormal_field((16, 16)), build((16, 16), boundary="periodic", scales=1)
    goal = 2 * jscat.covariance(x, bank).s1

    def loss(filters):
        return ((jscat.covariance(x, bank.with_filters(filters)).s1 / goal - 1) ** 2).mean()

    result = jscat.minimize(loss, bank.filters, optimizer=optax.adam(0.01), steps=100)
    assert result.loss < 0.01 * result.history[0]
