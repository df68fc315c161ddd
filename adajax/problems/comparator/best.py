"""Chooses a solver by the loss's structure, and reports on the points as the learner could play them."""

from typing import NamedTuple

import jax
import numpy as np

from adajax.base.node import PyTree
from adajax.problems import losses
from adajax.problems.comparator.closed_forms import LinearLosses, SquaredLosses
from adajax.problems.comparator.general import GeneralLosses
from adajax.problems.comparator.linear_models import LinearModelLosses
from adajax.problems.comparator.regions import has_region
from adajax.problems.comparator.solution import Losses
from adajax.problems.comparator.space import Space, flatten
from adajax.problems.comparator.stream import Stream
from adajax.problems.problem import Draw, Problem


class BestPoints(NamedTuple):
    """One entry for each checkpoint. The least total loss in the domain lies in ``[loss - gap, loss]``."""

    points: PyTree
    loss: np.ndarray
    gap: np.ndarray
    status: np.ndarray


def best_points(problem: Problem, draw: Draw, rounds: tuple[int, ...], *, prefix: bool) -> BestPoints:
    """The best fixed point for the first ``rounds[k]`` rounds, or without ``prefix`` for all of them.

    Runs on the host, on concrete values.
    """
    rounds = tuple(map(int, rounds))
    space = Space(draw.start, problem.domain)
    # Overflow and NaN are expected outside a loss's own domain; every solver checks what it keeps.
    with np.errstate(all="ignore"):
        sequence = _losses(problem, draw, rounds, space)
        solutions = [sequence.minimise(end) for end in (rounds if prefix else rounds[-1:])]
        solutions *= len(rounds) // len(solutions)
        points = [space.params(solution.point) for solution in solutions]
        totals = [sequence.total(flatten(point), end) for point, end in zip(points, rounds, strict=True)]
    verdicts = [solution.verdict(total) for solution, total in zip(solutions, totals, strict=True)]
    gap, status = map(np.array, zip(*verdicts, strict=True))
    if not prefix:
        gap[:-1], status[:-1] = np.inf, status[-1]
    loss = np.where(np.isnan(totals), np.inf, totals)
    return BestPoints(
        jax.tree.map(lambda *leaves: np.stack(leaves), *points), loss, gap, status.astype(np.int32)
    )


def _losses(problem: Problem, draw: Draw, rounds: tuple[int, ...], space: Space) -> Losses:
    if problem.convex and isinstance(problem.loss, losses.InnerProduct):
        return LinearLosses(Stream(problem.source, draw.source, problem.rounds), rounds, space)
    if problem.convex and isinstance(problem.loss, losses.WeightedSquares) and has_region(space):
        return SquaredLosses(Stream(problem.source, draw.source, problem.rounds), rounds, space)
    if problem.convex and isinstance(problem.loss, losses.LinearModel) and has_region(space):
        return LinearModelLosses(problem, draw, rounds, space)
    return GeneralLosses(problem, draw, space)
