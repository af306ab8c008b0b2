"""`convolve` beside PyTorch's conv1d, conv2d and conv3d with the same padding.

python benchmarks/convolve.py [--tuned] [case ...]    The gradient is for both the input and the kernel.
"""

import json
import sys

import harness
import numpy as np

# batch, channels, outputs, groups, space, taps, dilation, boundary
CASES = {
    "scattering": (1, 1, 8, 1, (512, 512), 5, 1, "periodic"),
    "large-kernel": (1, 1, 1, 1, (512, 512), 31, 1, "periodic"),
    "one-3x3": (1, 1, 1, 1, (512, 512), 3, 1, "zero"),
    "few-11x11": (4, 3, 4, 1, (200, 300), 11, 1, "reflect"),
    "many-3x3": (8, 64, 64, 1, (64, 64), 3, 1, "zero"),
    "many-7x7": (2, 16, 32, 1, (128, 128), 7, 1, "zero"),
    "dilated": (1, 24, 2, 1, (256, 256), 3, 5, "periodic"),
    "grouped": (4, 32, 32, 4, (96, 96), 3, 1, "zero"),
    "depthwise": (4, 32, 32, 32, (128, 128), 5, 1, "zero"),
    "line": (4, 8, 8, 1, (65536,), 9, 1, "zero"),
    "cube": (1, 4, 8, 1, (48, 48, 48), 3, 1, "periodic"),
}


def arrays(case):
    batch, channels, outputs, groups, space, taps, *_ = CASES[case]
    shapes = (batch, channels, *space), (outputs, channels // groups, *(taps,) * len(space))
    return [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes]


def ours(case, method="auto"):
    import jax

    import jscat

    _, _, _, groups, _, _, dilation, boundary = CASES[case]
    x, kernel = jax.device_put(arrays(case))

    def value(x, kernel):
        return jscat.convolve(x, kernel, boundary=boundary, dilation=dilation, groups=groups, method=method)

    gradient = jax.jit(jax.value_and_grad(lambda *a: (value(*a) ** 2).sum(), (0, 1)))
    jax.block_until_ready((value(x, kernel), gradient(x, kernel)))
    return [harness.median_seconds(lambda f=f: jax.block_until_ready(f(x, kernel)), 0.5) for f in (value, gradient)]


def pytorch(case):
    harness.limit_memory()
    import torch

    _, _, _, groups, space, taps, dilation, boundary = CASES[case]
    x, kernel = (torch.tensor(a, requires_grad=True) for a in arrays(case))
    convolution, width = getattr(torch.nn.functional, f"conv{len(space)}d"), taps // 2 * dilation

    def value():
        if boundary == "zero":
            return convolution(x, kernel, padding=width, dilation=dilation, groups=groups)
        padded = torch.nn.functional.pad(x, [width] * 2 * len(space), {"periodic": "circular"}.get(boundary, boundary))
        return convolution(padded, kernel, dilation=dilation, groups=groups)

    def gradient():
        torch.autograd.grad((value() ** 2).sum(), (x, kernel))

    gradient()
    return [harness.median_seconds(call, 0.5) for call in (torch.no_grad()(value), gradient)]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        side = {"ours": ours, "pytorch": pytorch}[sys.argv[2]]
        print(json.dumps({case: side(case) for case in sys.argv[3:]}))
    else:
        cases = [word for word in sys.argv[1:] if word != "--tuned"] or list(CASES)
        a, b = (harness.in_process(__file__, side, *cases, tuned="--tuned" in sys.argv) for side in ("ours", "pytorch"))
        harness.header("case", "value", "value and gradient")
        for case in cases:
            harness.row(
                case, *(f"{harness.milliseconds(t)} ({p / t:.1f}×)" for t, p in zip(a[case], b[case], strict=True))
            )
