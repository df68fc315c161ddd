"""H as one Kronecker product for each leaf, with a factor for each of the leaf's axes."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from adajax.base import trees
from adajax.base.node import PyTree
from adajax.geometry.matrix import flat
from adajax.geometry.matrix.forms import MatrixForm
from adajax.geometry.matrix.spectral import Spectral
from adajax.geometry.matrix.spectrum import Spectrum

Map = Callable[[Array], Array]


class Weights(MatrixForm):
    """A diagonal factor, for an axis too long for a matrix."""

    weights: Array

    @property
    def size(self) -> int:
        return len(self.weights)

    def times(self, vector: Array) -> Array:
        return vector * self.weights

    def divide(self, vector: Array) -> Array:
        return vector / self.weights

    def spectrum(self) -> Spectrum:
        return Spectrum(lax.stop_gradient(self.weights), lambda v: v, lambda v: v)

    def trace(self) -> Array:
        return jnp.sum(self.weights)


class Kronecker(MatrixForm):
    """``factors`` has a tuple for each leaf, in row-major order of its axes."""

    factors: list[tuple[Spectral | Weights, ...]]

    def times(self, vector: Array) -> Array:
        return self._along_axes([[factor.times for factor in leaf] for leaf in self.factors], vector)

    def divide(self, vector: Array) -> Array:
        return self._along_axes([[factor.divide for factor in leaf] for leaf in self.factors], vector)

    def spectrum(self) -> Spectrum:
        spectra = [[factor.spectrum() for factor in leaf] for leaf in self.factors]
        return Spectrum(
            flat.ravel([functools.reduce(jnp.kron, [axis.values for axis in leaf]) for leaf in spectra]),
            functools.partial(self._along_axes, [[axis.into for axis in leaf] for leaf in spectra]),
            functools.partial(self._along_axes, [[axis.back for axis in leaf] for leaf in spectra]),
        )

    def traces(self) -> list[Array]:
        """Each leaf's own trace."""
        return [functools.reduce(jnp.multiply, [factor.trace() for factor in leaf]) for leaf in self.factors]

    def trace(self) -> Array:
        return trees.total(self.traces())

    def spread(self, farthest: PyTree, radius: Array) -> Array:
        leaves = [leaf for leaf in jax.tree.leaves(farthest) if leaf.size]
        radii = [jnp.minimum(trees.norm(leaf), radius) for leaf in leaves]
        return trees.total([trace * own**2 for trace, own in zip(self.traces(), radii, strict=True)])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(factor.size for factor in leaf) for leaf in self.factors]

    def _along_axes(self, maps: list[list[Map]], vector: Array) -> Array:
        def transform(tensor: Array, axis_maps: list[Map]) -> Array:
            for size, function in zip(tensor.shape, axis_maps, strict=True):
                # Each map moves its axis from first to last, so that after all of them the order is back.
                tensor = jax.vmap(function, in_axes=1)(tensor.reshape(size, math.prod(tensor.shape) // size))
            return tensor

        return flat.ravel(list(map(transform, flat.split(vector, self.shapes), maps))).astype(vector.dtype)
