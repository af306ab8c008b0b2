"""Immutable dataclasses that JAX can trace."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def static(**options: Any) -> Any:
    """Mark a field as part of the tree's structure: hashable, and known at compile time."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose fields are leaves, unless marked `static`."""
    frozen = dataclasses.dataclass(frozen=True, eq=False, repr=cls.__repr__ is object.__repr__)
    return jax.tree_util.register_dataclass(frozen(cls))


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is a tracer, so that its value cannot be checked."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> Any:
    """NumPy for values that can be read, as it compiles nothing; `jax.numpy` for tracers."""
    return jnp if is_traced(trees) else np
