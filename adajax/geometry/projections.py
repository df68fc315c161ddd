"""Exact projections onto balls and the simplex in a diagonal metric, without sorting or gathering."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from adajax.base import trees
from adajax.base.floats import at_least, at_most
from adajax.base.node import Number, PyTree
from adajax.geometry import roots


def onto_l2_ball(target: PyTree, weights: PyTree, radius: Number) -> PyTree:
    scaled, ease = _in_radii(target, radius), _ease(weights)
    theta = roots.secular(scaled, ease, 1.0, roots.WHOLE_TREE)
    direction = jax.tree.map(lambda v, a: v / (a * theta + 1), scaled, ease)
    length = jnp.sqrt(at_least(trees.squared_norm(direction), 1))
    return trees.select(theta == 0, target, trees.scale(radius / length, direction))


def onto_l1_ball(target: PyTree, weights: PyTree, radius: Number) -> PyTree:
    magnitudes = jax.tree.map(jnp.abs, target)
    shares = onto_simplex(_in_radii(magnitudes, radius), weights)
    on_surface = jax.tree.map(lambda v, share: jnp.sign(v) * share * radius, target, shares)
    return trees.select(trees.total(magnitudes) <= radius, target, on_surface)


def onto_simplex(target: PyTree, weights: PyTree) -> PyTree:
    """``max(target - theta / weights, 0)`` for the theta at which it sums to 1."""
    ease = _ease(weights)
    target = _brought_near(target, ease)

    def newton(theta: Array, target: PyTree, ease: PyTree) -> Array:
        # Exact once the positive set stops changing, and that set only shrinks.
        positive = jax.tree.map(lambda v, a: v > theta * a, target, ease)
        mass = trees.total(jax.tree.map(lambda on, v: jnp.where(on, v, 0), positive, target))
        return (mass - 1) / trees.total(jax.tree.map(lambda on, a: jnp.where(on, a, 0), positive, ease))

    fixed = lax.stop_gradient((target, ease))
    root = roots.climb(lambda theta: newton(theta, *fixed), trees.largest(_saturating(*fixed)))
    moving = newton(root, target, ease)
    theta = root + (moving - lax.stop_gradient(moving))
    shares = jax.tree.map(lambda v, a: at_least(v - theta * a, 0), target, ease)
    mass = trees.total(shares)
    return jax.tree.map(lambda share: share / mass, shares)


def _saturating(target: PyTree, ease: PyTree) -> PyTree:
    """For each coordinate, the theta at which it alone fills the simplex."""
    return jax.tree.map(lambda v, a: (v - 1) / a, target, ease)


def _brought_near(target: PyTree, ease: PyTree) -> PyTree:
    """A target with the same projection whose entries are at most 1: far ones would cancel to nothing."""
    levels = lax.stop_gradient(_saturating(target, ease))
    theta = trees.largest(levels)

    def shift(v: Array, a: Array, level: Array) -> Array:
        moved = v - theta * a
        return jnp.where(level >= theta, 1 + (moved - lax.stop_gradient(moved)), at_most(moved, 1))

    return trees.select(trees.norm(target, jnp.inf) > 4, jax.tree.map(shift, target, ease, levels), target)


def _widest_ratio(value: Array) -> float:
    """Leaves room to sum a hundred million such ratios."""
    return float(jnp.finfo(value.dtype).max) * 2.0**-28


def _ease(weights: PyTree) -> PyTree:
    """Reciprocal weights, scaled so that the least is 1: only their ratios matter."""
    heaviest = lax.stop_gradient(trees.largest(weights))
    return jax.tree.map(lambda h: at_most(heaviest / h, _widest_ratio(h)), weights)


def _in_radii(target: PyTree, radius: Number) -> PyTree:
    """``target / radius``, or its direction where that would overflow."""
    peak = lax.stop_gradient(trees.norm(target, jnp.inf))
    least = at_least(peak / _widest_ratio(peak), float(jnp.finfo(peak.dtype).tiny))
    unit = at_least(jnp.asarray(radius, peak.dtype), least)
    return jax.tree.map(lambda v: v / unit, target)
