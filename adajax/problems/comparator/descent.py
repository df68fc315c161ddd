"""First-order search, which needs only the domain's projection."""

from collections.abc import Callable

import numpy as np

from adajax.problems.comparator.solution import Cut, Solution, Vector, default_gap
from adajax.problems.comparator.space import Space

Oracle = Callable[[Vector], tuple[float, Vector]]

_MEMORY = 10
_STAGES = 8


def is_finite(value: float, gradient: Vector) -> bool:
    return bool(np.isfinite(value) and np.isfinite(gradient).all())


def tangent(point: Vector, value: float, gradient: Vector) -> Cut:
    return Cut(value - float(gradient @ point), gradient)


def spectral_descent(oracle: Oracle, space: Space, start: Vector, passes: int, *, convex: bool) -> Solution:
    """Projected gradient steps of Barzilai and Borwein's length, with a non-monotone line search."""
    point, (value, gradient) = start, oracle(start)
    best, least, bound, recent = point, value, -np.inf, [value]
    rate = max(np.linalg.norm(point) / 10, 1.0) / (np.linalg.norm(gradient) or 1.0)
    for _ in range(passes if is_finite(value, gradient) else 0):
        trial = space.project(point - rate * gradient)
        step = trial - point
        new_value, new_gradient = oracle(trial)
        if not is_finite(new_value, new_gradient) or new_value > max(recent) + 1e-4 * (gradient @ step):
            rate /= 4
            continue
        bending = step @ (new_gradient - gradient)
        rate = (step @ step) / bending if bending > 0 else 4 * rate
        point, value, gradient, recent = trial, new_value, new_gradient, [*recent[-_MEMORY:], new_value]
        if value < least:
            best, least = point, value
        if convex:
            bound = max(bound, space.least(tangent(point, value, gradient)))
        if least - bound < default_gap(least) / 100 or np.linalg.norm(step) <= 1e-9 * np.linalg.norm(point):
            break
    return Solution(best, bound, certifiable=convex and space.is_bounded)


def averaged_descent(oracle: Oracle, space: Space, start: Vector, passes: int) -> Solution:
    """Subgradient steps that shrink by stages, for a loss with kinks.

    No one tangent is a close bound there, but the mean of a stage's tangents is.
    """
    best, least, bound = start, oracle(start)[0], -np.inf
    length = max(float(np.linalg.norm(start)), 1.0)
    for _ in range(_STAGES):
        point, length, cuts = best, length / 3, []
        for _ in range(-(-passes // 4)):
            value, gradient = oracle(point)
            if not is_finite(value, gradient) or not (norm := float(np.linalg.norm(gradient))):
                break
            best, least = (point, value) if value < least else (best, least)
            cuts.append(np.r_[1.0, tangent(point, value, gradient).constant, gradient] / norm)
            point = space.project(point - length / norm * gradient)
        if cuts:
            total = np.sum(cuts[len(cuts) // 3 :], axis=0)
            bound = max(bound, space.least(Cut(total[1] / total[0], total[2:] / total[0])))
    return Solution(best, bound)
