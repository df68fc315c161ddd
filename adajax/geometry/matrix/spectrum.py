"""A matrix as a diagonal one in other coordinates, where the diagonal solvers apply."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from adajax.geometry.matrix.flat import dot, resolution


class Spectrum(NamedTuple):
    """H is ``back(values * into(v))``. ``into`` keeps lengths, and ``back`` undoes it."""

    values: Array
    into: Callable[[Array], Array]
    back: Callable[[Array], Array]

    @classmethod
    def of_rows(cls, values: Array, basis: Array) -> "Spectrum":
        return cls(values, lambda v: dot(basis.astype(v.dtype), v), lambda v: dot(v, basis.astype(v.dtype)))

    @classmethod
    def of_matrix(cls, matrix: Array) -> "Spectrum":
        values, vectors = jnp.linalg.eigh(matrix)
        return cls.of_rows(jnp.maximum(values, resolution(values) * values[-1]), vectors.T)

    def divide(self, vector: Array, shift: Array | float = 0.0) -> Array:
        """The inverse of H plus ``shift`` times the identity, times ``vector``."""
        return self.back(self.into(vector) / (self.values.astype(vector.dtype) + shift))
