"""Weighted Gram matrices of complex vectors: the whole second layer of the scattering covariance.

Real and imaginary parts stay apart throughout: XLA's CPU code vectorises real planes and little else.
"""

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Complex, Float

from jscat.kernels.chunks import chunk_count, sum_chunks
from jscat.kernels.reductions import contract


def gram(
    z: Complex[Array, "m k"], even: Float[Array, "f k"], odd: Float[Array, "f k"] | None = None
) -> Complex[Array, "f m m"]:
    """G[f,a,b] = Σ_k even[f,k]·Re(z_a z_b*) + i·odd[f,k]·Im(z_a z_b*).

    Without `odd` both parts have the same weights: the usual weighted Gram matrix. With the even and odd
    parts of a spectral weight it is Parseval's sum over a whole spectrum, from half of those of real fields.
    """
    packed = _packed_gram((z.real, z.imag), (even,) if odd is None else (even, odd))
    return jax.lax.complex(packed + packed.mT, packed - packed.mT) / 2


def _count(planes: tuple, weights: tuple) -> int:
    rows, length = planes[0].shape
    return chunk_count(length, rows * len(weights[0]))


def _both_sides(weights: tuple, planes: tuple) -> Array:
    (re, im), even, odd = planes, weights[0][:, None], weights[-1][:, None]
    return contract("fak,bk->fab", even * re + odd * im, re) + contract("fak,bk->fab", even * im - odd * re, im)


def _one_side(tangents: tuple, operands: tuple) -> Array:
    # The tangents enter unweighted, so the transpose is a plain product with no sum over the weights.
    (d_re, d_im), (weights, (re, im)) = tangents, operands
    even, odd = weights[0][:, None], weights[-1][:, None]
    real = contract("ak,fbk->afb", d_re, even * re) + contract("ak,fbk->afb", d_im, even * im)
    imag = contract("ak,fbk->afb", d_im, odd * re) - contract("ak,fbk->afb", d_re, odd * im)
    return jnp.stack([real, imag])


@jax.custom_jvp
def _packed_gram(planes: tuple, weights: tuple) -> Array:
    """Re G + Im G. One part is symmetric and the other antisymmetric, so a real matrix holds both."""
    return sum_chunks(lambda _, operands: _both_sides(*operands), (), (weights, planes), _count(planes, weights))


def _packed_gram_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The tangent is D + Dᴴ, with D the Gram matrix of dz against z: half of what autodiff would do."""
    planes, weights = primals
    d_planes, d_weights = map(_moving, tangents)
    count = _count(planes, weights)
    terms = []
    if d_planes:
        real, imag = jnp.unstack(sum_chunks(_one_side, d_planes, (weights, planes), count).swapaxes(1, 2))
        terms.append(real + real.mT + imag - imag.mT)
    if d_weights:
        terms.append(sum_chunks(_both_sides, d_weights, planes, count))
    return _packed_gram(planes, weights), sum(terms[1:], terms[0])


def _moving(tangents: tuple) -> tuple:
    """The tangents as arrays, or nothing if all are zero."""
    if all(isinstance(t, SymbolicZero) for t in tangents):
        return ()
    return tuple(jnp.zeros(t.shape, t.dtype) if isinstance(t, SymbolicZero) else t for t in tangents)


_packed_gram.defjvp(_packed_gram_jvp, symbolic_zeros=True)
