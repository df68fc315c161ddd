"""A matrix as a diagonal one in other coordinates, where the diagonal solvers apply."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from adajax.geometry.matrix.flat import dot


class Spectrum(NamedTuple):
    """H is ``back(values * into(v))``. ``into`` keeps lengths, and ``back`` undoes it."""

    values: Array
    into: Callable[[Array], Array]
    back: Callable[[Array], Array]

    @classmethod
    def of_rows(cls, values: Array, basis: Array) -> "Spectrum":
        return cls(values, lambda v: dot(basis.astype(v.dtype), v), lambda v: dot(v, basis.astype(v.dtype)))

    def divide(self, vector: Array, shift: Array | float = 0.0) -> Array:
        """The inverse of H plus ``shift`` times the identity, times ``vector``."""
        return self.back(self.into(vector) / (self.values.astype(vector.dtype) + shift))
