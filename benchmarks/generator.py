"""A trained generator's draw beside a warm `synthesize`, and its worth as a start.

python benchmarks/generator.py MAP.npy [GENERATOR.nc]    A periodic plane, and where to save the generator.
"""

import sys
import time

import harness
import jax
import numpy as np

import jscat

x, key = np.load(sys.argv[1]), jax.random.key(0)
bank = jscat.fourier_bank(x.shape, boundary="periodic")
began = time.perf_counter()
generator = jscat.train_generator(x, bank, key=key)
training = time.perf_counter() - began
for path in sys.argv[2:]:
    jscat.save(path, generator)

from_noise = jscat.synthesize(x, bank, key=key, samples=3).history.mean(0)
from_draws = jscat.synthesize(x, bank, key=key, samples=3, init=generator.draw(key, samples=3)).history.mean(0)
generator.draw(key)
draw = harness.median_seconds(lambda: generator.draw(key))
synthesis = harness.median_seconds(lambda: jscat.synthesize(x, bank, key=key))
harness.header("training", "a draw", "steps from a draw to the loss of 20 and of 100 steps from noise")
steps = " and ".join(str((from_draws > from_noise[n - 1]).sum() + 1) for n in (20, 100))
harness.row(f"{training:.0f} s", f"{harness.milliseconds(draw)} ({synthesis / draw:.0f}× faster)", steps)
