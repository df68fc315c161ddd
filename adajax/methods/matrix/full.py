"""Full-matrix AdaGrad's metric, from the whole d-by-d sum G of the gradients' outer products."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from adajax.base import checks, trees
from adajax.base.floats import at_least, at_most, like
from adajax.base.node import Number, PyTree, static
from adajax.geometry.matrix import flat
from adajax.geometry.matrix.forms import Matrix, MatrixForm
from adajax.geometry.matrix.spectral import noise_level
from adajax.methods.matrix import quadrature, root
from adajax.methods.matrix.ledger import Ledger
from adajax.methods.matrix.rules import Coupling

MAX_SIZE = 4096
_SMALL = 16  # up to this size a round costs its dispatch, so a longer sum is free


class Sum(NamedTuple):
    ledger: Ledger
    latest: Array
    gram: Array


def checked_size(params: PyTree, max_size: int) -> int:
    if (size := flat.length(params)) > max_size:
        raise ValueError(
            f"params have {size:,} entries, and a full matrix over more than max_size={max_size:,} is too "
            "large; use adagrad_sketch or shampoo, split params with optax.partition, or raise max_size"
        )
    return size


class Full(Coupling):
    """H is ``eps + sqrt(G + eps_root)``, with the matrix square root: full-matrix AdaGrad."""

    eps: Number = 0.0
    eps_root: Number = 0.0
    max_size: int = static(default=MAX_SIZE)

    def __post_init__(self) -> None:
        self._assign(
            eps=checks.non_negative("eps", self.eps),
            eps_root=checks.non_negative("eps_root", self.eps_root),
            max_size=checks.count("max_size", self.max_size),
        )

    def init(self, params: PyTree) -> Sum:
        size = checked_size(params, self.max_size)
        latest = jnp.zeros(size, trees.common_dtype(params))
        ledger = Ledger.blank(size, _period(size), _ladder(latest))
        return Sum(ledger, latest, jnp.zeros((size, size), latest.dtype))

    def update(self, state: Sum, grads: PyTree, clock: Array) -> Sum:
        if not state.latest.size:
            return state
        gradient = _within_range(flat.ravel(grads).astype(state.latest.dtype))
        gram = flat.with_derivative_of(state.gram, state.gram + jnp.outer(gradient, gradient))
        ledger, gradient, eps, offset = lax.stop_gradient(
            (state.ledger, gradient, like(self.eps, gradient), like(self.eps_root, gradient))
        )
        recorded, coordinates, inverses = ledger.record(gradient, clock, _ladder(gradient), offset, eps)
        return Sum(recorded, _step(recorded, coordinates, inverses, ledger.tally.rank, eps), gram)

    def form(self, state: Sum, clock: Array) -> MatrixForm:
        if not state.latest.size:
            return Matrix(state.gram)
        return root.Root(*state, like(self.eps, state.latest), like(self.eps_root, state.latest))

    def gradient_cost(self, state: Sum) -> Array:
        trace = self.replace(eps=0.0, eps_root=0.0).form(state, jnp.int32(0)).trace()
        # A sum this large may hold a gradient that was scaled down, and then no theorem applies.
        return jnp.where(trace < _largest_entry(trace) / 2, 2 * trace, jnp.inf)


def _step(ledger: Ledger, coordinates: Array, inverses: Array, old_rank: Array, eps: Array) -> Array:
    eps, offset = eps / ledger.scales.unit, jnp.sqrt(ledger.scales.offset) / ledger.scales.unit
    summed = jnp.sum(root.shares(ledger, eps)[:, None] * inverses, axis=0)
    # A gradient orthogonal to all before it is an eigenvector, so its step needs no approximation.
    is_new = (ledger.tally.rank > old_rank) & (jnp.sum(coordinates != 0) == 1)
    is_new &= jnp.argmax(coordinates != 0) == ledger.tally.rank - 1
    exact = flat.quotient(coordinates, eps + jnp.hypot(coordinates, offset))
    return flat.dot(jnp.where(is_new, exact, summed), ledger.basis)


def _period(size: int) -> int:
    """A refresh costs d^3 and a round d times the period, and this balances the two."""
    return max(16 * round(size**0.5 / 2), 32)


def _ladder(vector: Array) -> quadrature.Ladder:
    eps = flat.resolution(vector)
    widest = noise_level(vector) / (2 * _period(len(vector)) ** 0.5)
    if len(vector) <= _SMALL:
        return quadrature.root_ladder((widest,), 2 * eps, vector.dtype)
    return quadrature.root_ladder((1 / 150, 1 / 80_000, widest), 160 * eps, vector.dtype)


def _largest_entry(array: Array) -> float:
    return 2.0 ** (jnp.finfo(array.dtype).maxexp - 30)


def _within_range(gradient: Array) -> Array:
    """The same direction, with room to sum. An infinite gradient becomes NaN."""
    peak = lax.stop_gradient(jnp.max(jnp.abs(gradient)))
    return gradient * at_most(_largest_entry(gradient) / at_least(peak, 1), 1)
