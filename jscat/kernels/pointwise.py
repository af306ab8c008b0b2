"""Pointwise functions whose derivatives stay finite at zero."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jscat.pytree import namespace


def divide_or_zero(numerator: Array | float, denominator: Array) -> Array:
    """`numerator / denominator` where the denominator is positive, and 0 where it is not."""
    zero = denominator <= 0
    return jnp.where(zero, 0, numerator / jnp.where(zero, 1, denominator))


def inverse_power(x: Array, exponent: float) -> Array:
    """x^−exponent where x is positive, and 0 where it is not."""
    xp = namespace(x)
    return xp.where(x <= 0, 0, xp.where(x <= 0, 1, x) ** -exponent)


def squared_modulus(z: Array) -> Array:
    return z.real * z.real + z.imag * z.imag if jnp.iscomplexobj(z) else z * z


@jax.custom_jvp
def modulus(z: Array) -> Array:
    """|z|, with a gradient of 0 at 0. Faster than `abs`, but |z|² must not overflow."""
    return jnp.sqrt(squared_modulus(z))


@modulus.defjvp
def _modulus_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (z,), (dz,) = primals, tangents
    size = modulus(z)
    along = z.real * dz.real + z.imag * dz.imag if jnp.iscomplexobj(z) else z * dz
    return size, divide_or_zero(along, size)


def signed_sqrt(x: Array) -> Array:
    """sign(x)·√|x|. Its gradient at 0 is 0."""
    zero = x == 0
    return jnp.where(zero, 0, jnp.sign(x) * jnp.sqrt(jnp.abs(jnp.where(zero, 1, x))))


def threshold(x: Array, level: Array | float, *, soft: bool = True) -> Array:
    """0 where |x| ≤ level. Elsewhere x, which if `soft` is moved towards 0 by `level`, keeping its phase."""
    if jnp.iscomplexobj(x):
        return jnp.where(modulus(x) <= level, 0, x - level * divide_or_zero(x, modulus(x)) if soft else x)
    return x - jnp.clip(x, -level, level) if soft else jnp.where(abs(x) <= level, 0, x)
