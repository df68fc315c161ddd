"""The best point for a loss of the user's own."""

import functools

import numpy as np

from adajax.problems.comparator import systems
from adajax.problems.comparator.cones import Move
from adajax.problems.comparator.descent import averaged_descent, is_finite, spectral_descent, tangent
from adajax.problems.comparator.interior import Objective, interior_point
from adajax.problems.comparator.opaque import OpaqueTotal
from adajax.problems.comparator.regions import Region, Solve, has_region, region_of
from adajax.problems.comparator.solution import Cut, Solution, Vector, default_gap, dot
from adajax.problems.comparator.space import Space
from adajax.problems.problem import Draw, Problem

_DIRECTIONS = 16  # Hessian products taken at once
_FAR = 1e15
_SEARCH_WORK = 2**31  # examples x parameters x passes, for one first-order search
_FEWEST_PASSES, _MOST_PASSES = 8, 300


class _Smooth(Objective):
    """Its cuts are tangents, which convexity alone makes valid."""

    certifies_unbounded = False

    def __init__(self, total: OpaqueTotal, rounds: int, size: int) -> None:
        self._oracle = functools.partial(total.value_and_gradient, rounds=rounds)
        self._times = functools.partial(total.hessian_times, rounds=rounds)
        self.is_cheap = size <= systems.MOST_FACTORED

    def value(self, point: Vector) -> float:
        value, gradient = self._oracle(point)
        return value if is_finite(value, gradient) else np.inf

    def centre(self, point: Vector, count: float, region: Region) -> float:
        value, gradient = self._oracle(point)
        gap = value - region.least(tangent(point, value, gradient))
        return max(min(gap, max(abs(value), 1.0)), 1e-6) / max(count, 1.0)

    def linearise(self, point: Vector, diagonal: Vector, gap: float) -> Solve:
        self._point, (self._value, self._gradient) = point, self._oracle(point)
        if not self.is_cheap:
            return self._iterative(diagonal)
        block = min(point.size, _DIRECTIONS)
        blocks = [np.eye(block, point.size, first) for first in range(0, point.size, block)]
        hessian = np.vstack([self._times(point, directions=part) for part in blocks])[: point.size]
        hessian = np.nan_to_num(hessian, posinf=0, neginf=0)
        return systems.factored(hessian, self._anchored(diagonal, hessian.diagonal()))

    def _anchored(self, diagonal: Vector, curvatures: Vector) -> Vector:
        """A free coordinate on which the loss is straight still needs a step of finite length."""
        fallback = np.abs(self._gradient) / (1 + np.abs(self._point))
        return np.where(diagonal + curvatures > 0, diagonal, fallback)

    def _iterative(self, diagonal: Vector) -> Solve:
        # Random probes of the scaled Hessian's row norms converge on the scales of the coordinates.
        random, sizes = np.random.default_rng(0), np.ones_like(diagonal)
        for _ in range(4):
            probes = random.standard_normal((_DIRECTIONS, sizes.size)) * np.sqrt(systems.reciprocal(sizes))
            images = self._times(self._point, directions=probes) + diagonal * probes
            sizes = np.sqrt(np.mean(images**2, axis=0) * sizes)
        ease = systems.reciprocal(sizes)
        return systems.iterative(
            lambda vector: self._times(self._point, directions=vector[None])[0],
            diagonal,
            lambda vector: ease * vector,
        )

    def gradient(self, pull: Vector) -> Vector:
        return self._gradient

    def excess(self, change: Vector) -> float:
        return self.value(self._point + change) - self._value - dot(self._gradient, change)

    def cut(self, change: Vector, move: Move, region: Region) -> Cut:
        return tangent(self._point, self._value, self._gradient)

    def recedes(self, change: Vector) -> bool:
        """A loss still falling in step with the point this far out is taken to be unbounded."""
        return bool(
            np.abs(self._point).max() > _FAR and dot(self._gradient, change) < -1e-3 * abs(self._value)
        )

    def is_settled(self, change: Vector) -> bool:
        return self.recedes(change) or abs(dot(self._gradient, change)) <= 1e-12 * abs(self._value) + 1e-15


class GeneralLosses:
    def __init__(self, problem: Problem, draw: Draw, space: Space) -> None:
        self._total = OpaqueTotal(problem, draw, space)
        self._space, self._problem = space, problem
        self._curvature = float(problem.strong_convexity or 0)

    def total(self, point: Vector, rounds: int) -> float:
        return self._total.value_and_gradient(point, rounds)[0]

    def minimise(self, rounds: int) -> Solution:
        space, convex = self._space, self._problem.convex
        oracle = functools.partial(self._total.value_and_gradient, rounds=rounds)
        if not convex:
            return spectral_descent(
                oracle, space, space.project(space.start), self._passes(rounds), convex=False
            )
        best = self._newton(rounds) if has_region(space) else Solution(space.project(space.start))
        for search in functools.partial(spectral_descent, convex=True), averaged_descent:
            value, gradient = oracle(best.point)
            best = best._replace(bound=max(best.bound, self._strong_bound(value, gradient, rounds)))
            if value - best.bound <= default_gap(value) < np.inf or not best.attained:
                break
            start = best.point if np.isfinite(value) else space.project(space.start)
            other = search(oracle, space, start, self._passes(rounds))
            point = best.point if value <= self.total(other.point, rounds) else other.point
            best = Solution(point, max(best.bound, other.bound))
        return best._replace(certifiable=space.is_bounded or self._curvature > 0)

    def _newton(self, rounds: int) -> Solution:
        slopes = np.abs(self._total.value_and_gradient(self._space.start, rounds)[1]) / rounds
        units = 1 / np.maximum(np.nan_to_num(slopes, posinf=0), 1)
        region = region_of(self._space, slice(None), self._space.start, units)
        return interior_point(_Smooth(self._total, rounds, self._space.size), region)

    def _strong_bound(self, value: float, gradient: Vector, rounds: int) -> float:
        curvature = rounds * self._curvature
        usable = curvature > 0 and is_finite(value, gradient)
        return value - dot(gradient, gradient) / (2 * curvature) if usable else -np.inf

    def _passes(self, rounds: int) -> int:
        examples = max(rounds, self._total.stream.length) * self._problem.source.batch_size
        return int(np.clip(_SEARCH_WORK // max(examples * self._space.size, 1), _FEWEST_PASSES, _MOST_PASSES))
