"""Losses whose total depends on the examples only through their sum."""

import functools

import jax
import numpy as np

from adajax.base.node import PyTree
from adajax.geometry import Simplex
from adajax.problems.comparator.solution import Solution, Vector
from adajax.problems.comparator.space import Space, flatten, widened
from adajax.problems.comparator.stream import Stream


def _sums(stream: Stream, checkpoints: tuple[int, ...], like: PyTree) -> dict[int, Vector]:
    """The weighted sum of the examples up to each checkpoint, entry by entry of the parameters."""
    sums, total, wanted = {}, widened(jax.tree.map(np.zeros_like, like)), set(checkpoints)
    for examples, weights, end in stream.pieces(checkpoints):
        parts = jax.tree.map(functools.partial(np.einsum, "tb,tb...->...", weights), examples)
        total = jax.tree.map(np.add, total, parts)
        if end in wanted:
            sums[end] = flatten(total)
    return sums


class LinearLosses:
    """``<sum of the gradients, w>``."""

    def __init__(self, stream: Stream, checkpoints: tuple[int, ...], space: Space) -> None:
        self._slopes = _sums(stream, checkpoints, space.like)
        self._space = space

    def total(self, point: Vector, rounds: int) -> float:
        return float(self._slopes[rounds] @ point)

    def minimise(self, rounds: int) -> Solution:
        corner = self._space.linear_minimiser(self._slopes[rounds])
        finite = np.isfinite(corner)
        point = corner if finite.all() else np.where(finite, corner, self._space.project(self._space.start))
        return Solution(point, self.total(point, rounds), attained=bool(finite.all()))


class SquaredLosses:
    """``<sum of the weights, w ** 2> / 2``, on a box, a ball or the simplex."""

    def __init__(self, stream: Stream, checkpoints: tuple[int, ...], space: Space) -> None:
        self._weights = _sums(stream, checkpoints, space.like)
        self._space = space

    def total(self, point: Vector, rounds: int) -> float:
        return float(self._weights[rounds] @ point**2) / 2

    def minimise(self, rounds: int) -> Solution:
        weights = self._weights[rounds]
        if isinstance(self._space.domain, Simplex):
            shares = 1 / weights if weights.all() else weights == 0
            point = shares / shares.sum()
        else:
            point = self._space.project(np.zeros_like(weights))
        return Solution(point, self.total(point, rounds))
