"""The best point for a built-in loss of a linear model, solved on the rows and columns seen so far."""

import numpy as np

from adajax.geometry import Simplex
from adajax.problems.comparator.design import Design, Matrix
from adajax.problems.comparator.interior import interior_point
from adajax.problems.comparator.regions import region_of
from adajax.problems.comparator.scores import OBJECTIVES, derivatives
from adajax.problems.comparator.solution import Solution, Vector, dot
from adajax.problems.comparator.space import Space
from adajax.problems.comparator.tables import table_of
from adajax.problems.problem import Draw, Problem

_FEW_ROWS = 1000  # so few that every prefix can afford the digits that the last one gets


class LinearModelLosses:
    def __init__(self, problem: Problem, draw: Draw, checkpoints: tuple[int, ...], space: Space) -> None:
        self._loss, self._space, self._outputs = problem.loss, space, space.like.shape[1:]
        self._table = table_of(problem, draw, checkpoints)

    def total(self, point: Vector, rounds: int) -> float:
        rows = np.flatnonzero(weights := self._table.weights[rounds])
        scores = (self._table.features @ point.reshape(self._space.like.shape))[rows]
        return dot(weights[rows], derivatives(self._loss, scores, self._table.labels[rows], 0)[0])

    def _columns(self, features: Matrix) -> np.ndarray:
        seen = np.ones(features.shape[0]) @ abs(features) > 0
        if isinstance(self._space.domain, Simplex):
            seen[np.argmin(seen)] = True  # one unseen column can take the mass that the others refuse
        return np.flatnonzero(seen)

    def minimise(self, rounds: int) -> Solution:
        rows = np.flatnonzero(weights := self._table.weights[rounds])
        features = self._table.features[rows]
        columns = self._columns(features)
        design = Design(features[:, columns], self._outputs)
        objective = OBJECTIVES[self._loss.name](self._loss, design, self._table.labels[rows], weights[rows])
        kept = (columns[:, None] * design.classes + np.arange(design.classes)).ravel()
        units = np.where(objective.sizes > 0, weights.sum() / objective.sizes, 1.0)
        region = region_of(self._space, kept, np.zeros(kept.size), units)
        polish = rounds == max(self._table.weights) or len(weights) <= _FEW_ROWS
        solution = interior_point(objective, region, polish=polish)
        point = np.clip(0.0, *self._space.hull)
        point[kept] = solution.point
        return solution._replace(point=point)
