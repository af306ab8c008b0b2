"""Learn filters that tell two kinds of field apart better than the fixed wavelets do.

The two kinds differ only in a faint ripple, whose narrow band a broad wavelet barely sees.
"""

import jax.numpy as jnp
import numpy as np
import optax

import jscat

SHAPE = (32, 32)


def fields(seeds):
    k = np.hypot(*np.meshgrid(*[2 * np.pi * np.fft.fftfreq(n) for n in SHAPE]))
    gains = 1 + np.multiply.outer([0.15, -0.15], np.cos(4 * k))
    webs = np.array([jscat.datasets.cosmic_web(SHAPE, seed, growth=1.0) for seed in seeds])
    labels = np.arange(len(webs)) % 2
    return np.fft.ifft2(np.fft.fft2(webs) * gains[labels]).real.astype(np.float32), labels


def scores(filters, readout, x):
    s = jscat.covariance(x, bank.with_filters(filters))
    features = jnp.log(jnp.concatenate([s.s1, s.s2], -1)).reshape(len(x), -1)
    return (features - features.mean(0)) @ readout


def loss(parameters, x, labels):
    filters = parameters.get("filters", bank.filters)
    return optax.sigmoid_binary_cross_entropy(scores(filters, parameters["readout"], x), labels).mean()


bank = jscat.stencil_bank(SHAPE, boundary="periodic", scales=1, taps=7)
training, (unseen, truth) = fields(range(300)), fields(range(1000, 1400))
fixed = jscat.minimize(loss, {"readout": jnp.zeros(8)}, args=training).x
learnt = jscat.minimize(loss, fixed | {"filters": bank.filters}, args=training, optimizer=optax.adam(1e-3), steps=150).x

for name, parameters in (("fixed", fixed), ("learnt", learnt)):
    guesses = scores(parameters.get("filters", bank.filters), parameters["readout"], unseen) > 0
    print(f"{name} filters: {np.mean(guesses == truth):.0%} right on unseen fields")
