"""Bounds on the methods that have no metric: exponentiated gradient and coin betting."""

import abc

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import xlogy

from adajax.base import trees
from adajax.base.floats import at_least, like
from adajax.base.node import PyTree
from adajax.methods.betting import Cocob, KrichevskyTrofimov
from adajax.methods.bounds.theorem import History, Move, Terms, Theorem
from adajax.methods.rules import Clock


class RelativeEntropy(Theorem):
    """``KL(u, x_1) / eta_T + sum of eta_t r_t^2 / 8``, for step sizes that never rise.

    r_t is the range of the gradient's entries, and eta_t the step size that made x_t.
    """

    def timing(self, count: Array) -> Clock:
        return self.rule.clock(count - 1)

    def _terms(self, move: Move) -> Terms:
        spread = trees.largest(move.grads) + trees.largest(jax.tree.map(jnp.negative, move.grads))
        # A start off the simplex plays its first round somewhere else than the theorem does.
        astray = trees.dot(move.grads, trees.subtract(move.before, move.memory.anchor))
        cost = like(move.timing.rate, spread) * spread**2 / 8 + jnp.where(move.clock.count == 1, astray, 0)
        return {"cost": cost + self._voided(move.grads)}

    def _bound(self, history: History, comparator: PyTree) -> Array:
        def divergence(u: Array, prior: Array) -> Array:
            present = u > 0
            return jnp.where(present, xlogy(u, jnp.where(present, u / jnp.where(present, prior, 1), 1)), 0)

        entropy = at_least(trees.total(jax.tree.map(divergence, comparator, history.memory.anchor)), 0)
        return entropy / like(self.rule.clock(history.count).rate, entropy) + history.sums["cost"]


class Wealth(Theorem):
    """A bettor's bound, which is void once an outcome has exceeded the gradients' bound."""

    rule: Cocob | KrichevskyTrofimov

    def _terms(self, move: Move) -> Terms:
        memory = move.old_memory._replace(anchor=move.memory.anchor)
        outcome = self.rule.outcome(memory, move.grads, move.clock.count - 1)
        clipped = trees.norm(trees.subtract(outcome, self.rule.within_bound(outcome)), jnp.inf)
        exceeded = clipped > 4 * float(jnp.finfo(clipped.dtype).eps) * like(self.rule.bound, clipped)
        # A start outside the domain plays its first round somewhere else than the theorem does.
        astray = trees.dot(move.grads, trees.subtract(move.before, self.rule.projected(move.before)))
        cost = jnp.where(exceeded, jnp.inf, jnp.where(move.clock.count == 1, astray, 0))
        return {"cost": cost + self._voided(move.grads)}

    def _bound(self, history: History, comparator: PyTree) -> Array:
        value = self._in_bounds(history, trees.subtract(comparator, history.start))
        return like(self.rule.bound, value) * value + history.sums["cost"]

    @abc.abstractmethod
    def _in_bounds(self, history: History, offset: PyTree) -> Array:
        """The bound in units of the gradients' bound, for a comparator at ``offset`` from the start."""


def _root_log(rounds: Array, distance: Array, reach: Array) -> Array:
    """``1 + distance * sqrt(rounds * ln(1 + reach^2))``, with a finite derivative at zero."""
    moved = distance > 0
    logarithm = jnp.logaddexp(0, 2 * jnp.log(jnp.where(moved, reach, 1)))
    return 1 + jnp.where(moved, distance * jnp.sqrt(rounds * logarithm), 0)


class CoordinateWealth(Wealth):
    """COCOB: the sum of ``L + |u| sqrt(L B ln(1 + (B u / L)^2))``, where B is 2 L plus the sum of ``|g|``."""

    def _in_bounds(self, history: History, offset: PyTree) -> Array:
        def term(total: Array, u: Array) -> Array:
            rounds = total / like(self.rule.bound, total) + 2
            return _root_log(rounds, jnp.abs(u), rounds * jnp.abs(u))

        return trees.total(jax.tree.map(term, history.memory.metric.seen, offset))


class VectorWealth(Wealth):
    """Krichevsky and Trofimov's bettor: ``L (1 + |u| sqrt(T ln(1 + 24 T^2 |u|^2)))``."""

    def _in_bounds(self, history: History, offset: PyTree) -> Array:
        distance = trees.norm(offset)
        rounds = like(history.count, distance)
        return _root_log(rounds, distance, 24**0.5 * rounds * distance)
