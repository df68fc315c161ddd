"""Losses whose total depends on the examples only through their sum."""

import jax
import numpy as np

from adajax.base.node import PyTree
from adajax.geometry import Simplex
from adajax.problems.comparator.solution import Solution, Vector
from adajax.problems.comparator.space import Space, flatten, widened
from adajax.problems.comparator.stream import Stream


def _sums(stream: Stream, checkpoints: tuple[int, ...], like: PyTree) -> dict[int, Vector]:
    """The weighted sum of the examples up to each checkpoint, entry by entry of the parameters."""
    sums, total, first = {}, np.zeros_like(flatten(like)), 0
    for examples, weights in stream:
        inside = checkpoints[len(sums) : np.searchsorted(checkpoints, first + len(weights), "right")]
        ends = [rounds - first for rounds in inside]
        for start, end in zip([0, *ends], [*ends, len(weights)], strict=True):
            total = total + _sum(examples, weights, slice(start, end), like)
            if end in ends:
                sums[first + end] = total
        first += len(weights)
    return sums


def _sum(examples: PyTree, weights: np.ndarray, rounds: slice, like: PyTree) -> Vector:
    def weigh(leaf: np.ndarray, model: np.ndarray) -> np.ndarray:
        total = np.einsum("tb,tb...->...", weights[rounds], leaf[rounds])
        return np.broadcast_to(total, model.shape).astype(model.dtype)

    return flatten(jax.tree.map(weigh, examples, widened(like)))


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
