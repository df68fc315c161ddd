"""The best point for a loss of the user's own."""

import functools

from adajax.problems.comparator.descent import spectral_descent
from adajax.problems.comparator.opaque import OpaqueTotal
from adajax.problems.comparator.solution import Solution, Vector
from adajax.problems.comparator.space import Space
from adajax.problems.problem import Draw, Problem


class GeneralLosses:
    def __init__(self, problem: Problem, draw: Draw, space: Space) -> None:
        self._total = OpaqueTotal(problem, draw, space)
        self._space, self._convex = space, problem.convex

    def total(self, point: Vector, rounds: int) -> float:
        return self._total.value_and_gradient(point, rounds)[0]

    def minimise(self, rounds: int) -> Solution:
        oracle = functools.partial(self._total.value_and_gradient, rounds=rounds)
        start = self._space.project(self._space.start)
        return spectral_descent(oracle, self._space, start, 100, convex=self._convex)
