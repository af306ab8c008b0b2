"""Train a one-pass generator, draw from it, and polish a draw by optimisation."""

import jax

import jscat

x = jscat.datasets.cosmic_web((128, 128), growth=1.0)
bank = jscat.fourier_bank(x.shape, boundary="periodic")
generator = jscat.train_generator(x, bank, key=jax.random.key(0))
jscat.save("generator.nc", generator)

(draw,) = jscat.load("generator.nc").draw(jax.random.key(1))
(polished,) = jscat.synthesize(x, bank, key=jax.random.key(2), init=draw, steps=40).fields
axes = jscat.plot.fields([x, draw, polished], titles=["target", "one pass", "after 40 steps"])
axes[0].figure.savefig("generator.png", dpi=80, bbox_inches="tight")
