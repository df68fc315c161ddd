"""Exponentiated gradient: dual averaging on the simplex, with relative entropy in place of a metric."""

import jax
import jax.numpy as jnp
from jax import Array

from adajax.base import trees
from adajax.base.floats import accumulate, at_least, dither, like
from adajax.base.node import PyTree
from adajax.geometry import Domain, Simplex
from adajax.methods.metrics import Constant
from adajax.methods.parts import Optimizer
from adajax.methods.rules import Clock, LearningRate, Memory, Rule


class Entropy(Constant):
    """Stands where a metric would: it has no state, and the simplex ties the coordinates together."""

    coordinatewise, normalises = False, True


class Exponentiated(Rule):
    """The anchor is the starting distribution, and the direction each total's lag behind the leader."""

    def blank_memory(self, params: PyTree) -> Memory:
        return Memory((), trees.zeros(params), trees.zeros(params))

    def direction_clock(self, count: Array) -> Array:
        return dither(count)

    def observe(self, memory: Memory, grads: PyTree, params: PyTree, clock: Clock) -> Memory:
        prior = self.anchored(memory, _as_distribution(params), clock.count == 1).anchor
        grads = trees.cast_like(grads, prior)
        # What all totals share cancels in the weights, and would only cost them their digits.
        gains = _less(grads, _least(grads, prior))
        lead = _least(trees.add(memory.direction, gains), prior)
        totals = jax.tree.map(
            lambda z, g: accumulate(z, g, clock.direction), memory.direction, _less(gains, lead)
        )
        return Memory((), totals, prior)

    def point(self, memory: Memory, grads: PyTree, params: PyTree, clock: Clock) -> PyTree:
        def weight(prior: Array, behind: Array) -> Array:
            return prior * jnp.exp(-like(clock.rate, prior) * jnp.where(prior > 0, behind, 0))

        behind = _less(memory.direction, _least(memory.direction, memory.anchor))
        return _normalised(jax.tree.map(weight, memory.anchor, behind))


def _least(values: PyTree, prior: PyTree) -> Array:
    """The least value among the coordinates that have any weight."""
    negated = jax.tree.map(lambda v, p: jnp.where(p > 0, -v, -jnp.inf), values, prior)
    return -jax.lax.stop_gradient(trees.largest(negated))


def _less(values: PyTree, amount: Array) -> PyTree:
    return jax.tree.map(lambda leaf: leaf - like(amount, leaf), values)


def _normalised(weights: PyTree) -> PyTree:
    total = trees.total(weights)
    return jax.tree.map(lambda leaf: leaf / like(total, leaf), weights)


def _as_distribution(params: PyTree) -> PyTree:
    positive = jax.tree.map(lambda leaf: at_least(leaf, 0), params)
    return _normalised(jax.tree.map(lambda p: jnp.where(trees.total(positive) == 0, 1, p), positive))


def exponentiated_gradient(learning_rate: LearningRate, *, domain: Domain | None = None) -> Optimizer:
    """Exponentiated gradient, or Hedge (Kivinen and Warmuth 1997), on the simplex.

    ``w`` is proportional to ``w_1 * exp(-learning_rate * sum of g)``, so a weight that has underflowed can
    recover, and one that starts at zero stays there. A start of all zeros means the uniform distribution.
    ``update`` always needs ``params``, takes w_1 from its first call, and must come last in a chain.

    >>> import adajax, jax.numpy as jnp, numpy as np
    >>> optimizer, w = adajax.exponentiated_gradient(1.0), jnp.array([0.5, 0.5])
    >>> w += optimizer.update(jnp.log(jnp.array([3.0, 1.0])), optimizer.init(w), w)[0]
    >>> print(np.round(w.tolist(), 4))
    [0.25 0.75]
    """
    if not isinstance(domain, Simplex | None):
        raise ValueError(
            f"exponentiated_gradient lives on the simplex: domain must be Simplex(), got {domain}"
        )
    return Exponentiated(learning_rate, Entropy(), Simplex(), None).as_optax()
