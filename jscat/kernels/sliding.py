"""Correlation on a CPU, by shifted slices: summed outright for few taps, else fed to matrix products.

The work goes in blocks of a few fields or a few rows, whose slices stay in the cache.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jscat.kernels.chunks import chunk_count
from jscat.kernels.reductions import contract

# Up to this many terms in each output, one fused loop beats a matrix product.
_FUSED_TERMS = 81


@dataclasses.dataclass(frozen=True)
class Plan:
    """The sizes of one correlation, but for the batch."""

    groups: int
    inputs: int
    outputs: int
    space: tuple[int, ...]
    taps: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]

    @property
    def reach(self) -> tuple[int, ...]:
        return tuple((taps - 1) * step + 1 for taps, step in zip(self.taps, self.dilation, strict=True))

    @property
    def positions(self) -> tuple[int, ...]:
        return tuple((n - k) // s + 1 for n, k, s in zip(self.space, self.reach, self.stride, strict=True))

    def shape(self, role: str, batch: int) -> tuple[int, ...]:
        return {
            "x": (batch, self.groups, self.inputs, *self.space),
            "w": (self.groups, self.outputs, self.inputs, *self.taps),
            "y": (batch, self.groups, self.outputs, *self.positions),
        }[role]


def _shifts(x: Array, plan: Plan, axes: range) -> list[Array]:
    """What each tap along `axes` meets at the positions of a block."""
    cuts = [[(0, n, 1)] for n in x.shape]
    for axis in axes:
        place = axis - len(plan.taps)
        length = x.shape[place] - plan.reach[axis] + 1
        starts = range(0, plan.reach[axis], plan.dilation[axis])
        cuts[place] = [(start, start + length, plan.stride[axis]) for start in starts]
    return [jax.lax.slice(x, *zip(*cut, strict=True)) for cut in itertools.product(*cuts)]


def _columns(x: Array, plan: Plan, axes: range) -> Array:
    """(group, tap·in, batch, *positions)."""
    return jnp.concatenate(_shifts(jnp.moveaxis(x, 0, 2), plan, axes), 1)


def _blocks(x: Array, y: Array | None, plan: Plan, copies: int) -> tuple[Callable[[Array], tuple], int, int]:
    """A reader of blocks of x and y by number; how many fields a block has; and how many blocks there are."""
    rows = plan.positions[0]
    each_row = plan.groups * copies * math.prod(plan.positions[1:])
    fields = next(len(x) // n for n in range(chunk_count(len(x), each_row * rows), len(x) + 1) if len(x) % n == 0)
    # Blocks overlap by the kernel's reach, so thin ones would repeat most of the forward product.
    least = 6 * plan.reach[0] if y is None else 1
    height = -(-rows // max(1, min(chunk_count(rows, each_row), rows // least)))
    count, span = -(-rows // height), (height - 1) * plan.stride[0] + plan.reach[0]

    def padded(a: Array, length: int) -> Array:
        return jnp.pad(a, [(0, max(0, length - n) if axis == 3 else 0) for axis, n in enumerate(a.shape)])

    x = padded(x, (count - 1) * height * plan.stride[0] + span)
    y = None if y is None else padded(y, count * height)

    def read(index: Array) -> tuple:
        field, row = index // count * fields, index % count * height

        def cut(a: Array, first: Array, length: int) -> Array:
            start = [jnp.int32(v) for v in (field, 0, 0, first, *(0,) * (a.ndim - 4))]
            sizes = (fields, *a.shape[1:3], length, *a.shape[4:])
            return jax.lax.dynamic_slice(a, start, sizes, allow_negative_indices=False)

        return cut(x, row * plan.stride[0], span), None if y is None else cut(y, row, height)

    return read, fields, len(x) // fields * count


def forward(x: Array, w: Array, plan: Plan) -> Array:
    ndim = len(plan.taps)
    w = w.reshape(*w.shape[:3], -1)
    if plan.inputs * w.shape[3] <= _FUSED_TERMS:
        terms = [
            w[:, :, c, tap, *(None,) * ndim] * shifted
            for c in range(plan.inputs)
            for tap, shifted in enumerate(_shifts(x[:, :, c, None], plan, range(ndim)))
        ]
        return sum(terms[1:], terms[0])

    # Taps along the last axes shift the inputs before the product, and the others shift its outputs.
    def copies(split: int) -> int:
        late = math.prod(plan.taps[:split])
        return w.shape[3] // late * plan.inputs + late * plan.outputs * math.prod(plan.stride[:split]) ** 4

    split = min(range(ndim + 1), key=copies)
    late = math.prod(plan.taps[:split])
    matrix = w.reshape(*w.shape[:3], late, -1).transpose(0, 3, 1, 4, 2).reshape(plan.groups, late * plan.outputs, -1)
    read, fields, count = _blocks(x, None, plan, copies(split))

    def block(index: Array) -> Array:
        columns = _columns(read(index)[0], plan, range(split, ndim))
        products = contract("gok,gkn->gon", matrix, jax.lax.collapse(columns, 2))
        products = products.reshape(plan.groups, late, plan.outputs, *columns.shape[2:])
        terms = [shifted[:, tap] for tap, shifted in enumerate(_shifts(products, plan, range(split)))]
        return sum(terms[1:], terms[0])

    y = jax.lax.map(block, np.arange(count, dtype=np.int32))
    y = y.reshape(len(x) // fields, -1, *y.shape[1:])
    y = y.transpose(0, 4, 2, 3, 1, *range(5, y.ndim))
    return y.reshape(len(x), plan.groups, plan.outputs, -1, *plan.positions[1:])[:, :, :, : plan.positions[0]]


def by_input(w: Array, y: Array, plan: Plan) -> Array:
    """The transpose by x: the reversed kernel over y, spread out by the stride and padded."""
    sizes = zip(plan.space, plan.reach, plan.stride, plan.positions, strict=True)
    widths = [(k - 1, n - 1 - (m - 1) * s, s - 1) for n, k, s, m in sizes]
    y = jax.lax.pad(y, jnp.zeros((), y.dtype), [(0, 0, 0)] * 3 + widths)
    back = dataclasses.replace(
        plan, inputs=plan.outputs, outputs=plan.inputs, space=y.shape[3:], stride=(1,) * len(widths)
    )
    return forward(y, jnp.flip(w.swapaxes(1, 2), tuple(range(3, w.ndim))), back)


def by_kernel(x: Array, y: Array, plan: Plan) -> Array:
    """The transpose by w."""
    read, _, count = _blocks(x, y, plan, plan.inputs * math.prod(plan.taps) + plan.outputs)

    def add_block(index: Array, total: Array) -> Array:
        inputs, outputs = read(index)
        columns = jax.lax.collapse(_columns(inputs, plan, range(len(plan.taps))), 2)
        return total + contract("gon,gkn->gok", jax.lax.collapse(jnp.moveaxis(outputs, 0, 2), 2), columns)

    zero = jnp.zeros_like(x, shape=(plan.groups, plan.outputs, plan.inputs * math.prod(plan.taps)))
    w = jax.lax.fori_loop(np.int32(0), np.int32(count), add_block, zero)
    return w.reshape(plan.groups, plan.outputs, -1, plan.inputs).swapaxes(2, 3).reshape(plan.shape("w", 0))
