"""The shapes that a metric H can take at one round. A form knows nothing of H's history."""

import abc
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from adajax.base import checks, trees
from adajax.base.floats import like
from adajax.base.node import Node, Number, PyTree

if TYPE_CHECKING:
    from adajax.geometry.domains import Domain
    from adajax.geometry.regularizers import Regularizer


class Form(Node, abc.ABC):
    """A positive definite H acting on pytrees shaped like the parameters."""

    @abc.abstractmethod
    def apply(self, vector: PyTree) -> PyTree:
        """H times ``vector``."""

    @abc.abstractmethod
    def solve(self, vector: PyTree) -> PyTree:
        """The inverse of H times ``vector``."""

    @abc.abstractmethod
    def nearest(
        self, target: PyTree, domain: "Domain | None", regularizer: "Regularizer | None", scale: Number
    ) -> PyTree:
        """The point w of ``domain`` that minimises ``|w - target|_H^2 / 2 + scale * regularizer(w)``."""

    def squared_norm(self, vector: PyTree) -> Array:
        return trees.dot(vector, self.apply(vector))

    @abc.abstractmethod
    def spread(self, farthest: PyTree, radius: Array) -> Array:
        """A bound on ``squared_norm(v)``, linear in H, for ``abs(v) <= farthest`` and ``|v|_2 <= radius``."""


class Weighted(Form):
    """A form with one positive weight for each coordinate."""

    @abc.abstractmethod
    def weights_for(self, vector: PyTree) -> PyTree:
        """The weights, as leaves that broadcast against those of ``vector``."""

    def apply(self, vector: PyTree) -> PyTree:
        return jax.tree.map(lambda v, h: v * h.astype(v.dtype), vector, self.weights_for(vector))

    def solve(self, vector: PyTree) -> PyTree:
        def divide(v: Array, h: Array) -> Array:
            return jax.lax.complex(v.real / h, v.imag / h) if jnp.iscomplexobj(v) else v / h

        return jax.tree.map(divide, vector, self.weights_for(vector))

    def nearest(
        self, target: PyTree, domain: "Domain | None", regularizer: "Regularizer | None", scale: Number
    ) -> PyTree:
        weights = self.weights_for(target)
        if regularizer is not None:
            return regularizer.prox(target, weights, scale, domain)
        return target if domain is None else domain.nearest(target, weights)


class Scalar(Weighted):
    """H = ``weight`` times the identity."""

    weight: Number

    def weights_for(self, vector: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: like(self.weight, leaf), vector)

    def spread(self, farthest: PyTree, radius: Array) -> Array:
        return self.weight * radius**2


class Diagonal(Weighted):
    """H = diag(``weights``), a pytree shaped like the parameters."""

    weights: PyTree

    def weights_for(self, vector: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf, weight: like(weight, leaf), vector, self.weights)

    def spread(self, farthest: PyTree, radius: Array) -> Array:
        return self.squared_norm(farthest)


def as_form(metric: PyTree, params: PyTree) -> Form:
    """The form of a metric that a user wrote.

    That is None, a pytree of weights shaped like ``params``, or a matrix over the leaves in
    ``ravel_pytree`` order.
    """
    from adajax.geometry.matrix.forms import Matrix, square_side  # its solvers import the domains

    if metric is None:
        return Scalar(1.0)
    if (side := square_side(metric)) == (size := trees.size(params)):
        return Matrix.checked(metric)
    if side is not None and side * side != size:
        raise ValueError(
            f"metric has shape {side, side} but params have {size} entries; give a {size}-by-{size} matrix, "
            "or weights with the shape of params"
        )
    if isinstance(params, jax.Array):
        metric = jnp.asarray(metric)
    checks.same_shapes("metric", metric, params)
    if checks.is_concrete(metric) and not all(
        np.all(np.isfinite(leaf) & (np.asarray(leaf) >= 0)) for leaf in jax.tree.leaves(metric)
    ):
        raise ValueError("metric is not positive definite: its weights must be finite and at least 0")
    return Diagonal(_lift_zeros(trees.cast(metric, trees.common_dtype(params))))


def _lift_zeros(weights: PyTree) -> PyTree:
    """Replace zero weights by one too small to matter beside any of the others."""
    least = -trees.largest(jax.tree.map(lambda h: jnp.where(h > 0, -h, -jnp.inf), weights))
    info = jnp.finfo(least.dtype)
    small = jnp.where(least < jnp.inf, jnp.maximum(least * float(info.eps) ** 2, float(info.tiny)), 1)
    return jax.tree.map(lambda h: jnp.where(h == 0, jax.lax.stop_gradient(small), h), weights)
