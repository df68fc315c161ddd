"""Douglas-Rachford splitting, which needs only a prox in the Euclidean metric and H's spectrum.

With the step size below, the error shrinks by about ``1 - 2 / sqrt(condition number)`` at each iteration
(Giselsson and Boyd 2017). The same contraction gives the derivative of every solver's result.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from adajax.geometry.matrix.flat import LARGEST_DENSE, resolution

if TYPE_CHECKING:
    from adajax.geometry.matrix.subproblem import Subproblem

_RELAXATION = 1.8
_ITERATIONS = 20_000
_PATIENCE = 50


class Splitting:
    """Iterates on a point z whose prox is the solution once z stops moving."""

    def __init__(self, problem: "Subproblem") -> None:
        self.spectrum = lax.stop_gradient(problem.form).spectrum()
        values = self.spectrum.values.astype(problem.anchor.dtype)
        self.weight = jnp.sqrt(jnp.min(values)) * jnp.sqrt(jnp.max(values))

    def lift(self, problem: "Subproblem", point: Array) -> Array:
        """The z of a solution."""
        return point - problem.slope(point) / self.weight

    def move(self, problem: "Subproblem", z: Array) -> Array:
        point = problem.prox(z, self.weight)
        return self.spectrum.divide(self.weight * (point - z) - problem.slope(point), self.weight)

    def solve(self, problem: "Subproblem", start: Array) -> tuple[Array, Array]:
        z, converged = settle(lambda z: self.move(problem, z), start)
        return problem.prox(z, self.weight), converged

    def tangent(self, problem: "Subproblem", point: Array, change: Any) -> Array:
        """How the solution ``point`` moves when the problem does, by the implicit function theorem."""

        def undo(linear: Callable[[Array], Array], drive: Array) -> Array:
            return settle(lambda dz: drive - linear(dz), jnp.zeros_like(drive))[0]

        z = self.lift(problem, point)
        _, drive = jax.jvp(lambda problem: self.move(problem, z), (problem,), (change,))
        _, restoring = jax.linearize(lambda z: -self.move(problem, z), z)
        if len(z) <= LARGEST_DENSE:
            dz = jnp.linalg.solve(jax.vmap(restoring, out_axes=1)(jnp.eye(len(z), dtype=z.dtype)), drive)
        else:
            dz = lax.custom_linear_solve(restoring, drive, undo, undo)
        return jax.jvp(lambda problem, z: problem.prox(z, self.weight), (problem, z), (change, dz))[1]


def settle(move: Callable[[Array], Array], start: Array) -> tuple[Array, Array]:
    """Follow ``move`` until only rounding is left of it, and say whether that happened."""
    eps = resolution(start)

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        z, _, least, stalled, count = state
        step = move(z)
        size = jnp.linalg.norm(step / jnp.maximum(jnp.max(jnp.abs(z)), float(jnp.finfo(z.dtype).tiny)))
        stalled = jnp.where(size < least, 0, stalled + 1)
        return z + _RELAXATION * step, size, jnp.minimum(size, least), stalled, count + 1

    def converged(state: tuple[Array, ...]) -> Array:
        # Without rounding the moves would only shrink, so small ones that stop shrinking are noise.
        z, size, least, stalled, _ = state
        return (size <= eps) | ((stalled > _PATIENCE) & (least <= 256 * eps * z.size**0.5))

    def unfinished(state: tuple[Array, ...]) -> Array:
        return ~converged(state) & ~jnp.isnan(state[1]) & (state[-1] < _ITERATIONS)

    far = jnp.full((), jnp.inf, start.dtype)
    state: tuple[Array, ...] = start, far, far, jnp.int32(0), jnp.int32(0)
    state = lax.while_loop(unfinished, advance, state)
    return state[0], converged(state)
