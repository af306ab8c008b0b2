"""Linear maps in which each tile of outputs is a small dense matrix times a window of inputs.

Tiles come in bundles that share a matrix, so the work is one gather and one batched matrix product.
"""

from jaxtyping import Array, Float, Int

from jscat.kernels.chunks import chunk_count, map_chunks
from jscat.kernels.reductions import contract


def read_windows(
    x: Float[Array, "field point"], source: Int[Array, "bundle lane tap"]
) -> Float[Array, "bundle lane tap field"]:
    return x.T.at[source].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _multiply(read: Array, weights: Array, kind: Array) -> Array:
    return contract("bote,blef->blfot", weights.at[kind].get(mode="promise_in_bounds"), read)


def _by_output(y: Array) -> Array:
    y = y.transpose(3, 2, 0, 1, 4)
    return y.reshape(*y.shape[:2], -1)


def multiply_blocks(
    read: Array, weights: Float[Array, "kind output pixel tap"], kind: Int[Array, " bundle"]
) -> Float[Array, "output field point"]:
    return _by_output(_multiply(read, weights, kind))


def block_count(read: Array, weights: Array) -> int:
    """Into how many chunks to cut the bundles."""
    bundles, lanes, taps, fields = read.shape
    return chunk_count(bundles, weights.shape[1] * weights.shape[2] * (taps + 2 * lanes * fields) // 4)


def apply_blocks(x: Array, weights: Array, kind: Array, source: Array) -> Float[Array, "output field point"]:
    """Points come out by bundle, lane, then pixel of the tile."""
    read = read_windows(x, source)
    return _by_output(map_chunks(lambda r, k: _multiply(r, weights, k), (read, kind), block_count(read, weights)))
