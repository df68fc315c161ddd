"""Slacks and their multipliers, which an interior-point method keeps strictly inside a cone.

After a step ``ds`` of the slacks, Newton's multipliers are ``pull - stiffness(ds)``.
"""

from typing import NamedTuple

import numpy as np

from adajax.problems.comparator.solution import Vector, dot


class Move(NamedTuple):
    slack: Vector
    dual: Vector


class Orthant:
    """Non-negative entries. One of weight k stands for k copies of itself."""

    def __init__(self, slack: Vector, mu: float, weights: Vector | None = None) -> None:
        self.slack, self.dual, self._weights = slack, mu / slack, weights
        self.degree = float(slack.size if weights is None else weights.sum())

    def pairing(self, slack: Vector, dual: Vector) -> float:
        return dot(slack, dual if self._weights is None else dual * self._weights)

    def stiffness(self, change: Vector) -> Vector:
        return self.dual / self.slack * change

    def pull(self, mu: float, predicted: Move | None) -> Vector:
        return (mu if predicted is None else mu - predicted.slack * predicted.dual) / self.slack

    def move(self, change: Vector, pull: Vector) -> Move:
        return Move(change, pull - self.stiffness(change) - self.dual)

    def advance(self, move: Move, primal: float, dual: float) -> None:
        self.slack, self.dual = self.slack + primal * move.slack, self.dual + dual * move.dual

    def haste(self, inside: Vector, change: Vector) -> float:
        """The reciprocal of the step length that reaches the boundary."""
        return -float((change / inside).min(initial=0))


def _reflect(vector: Vector) -> Vector:
    return np.concatenate([vector[:1], -vector[1:]])


def _lorentz_norm(vector: Vector) -> float:
    length = np.sqrt(dot(vector[1:], vector[1:]))
    return np.sqrt((vector[0] - length) * (vector[0] + length))


def _boost(axis: Vector, vector: Vector) -> Vector:
    """The hyperbolic rotation that takes the cone's own axis to the unit vector ``axis``."""
    head = dot(axis, vector)
    return np.concatenate([[head], vector[1:] + (head + vector[0]) / (1 + axis[0]) * axis[1:]])


class SecondOrderCone(Orthant):
    """``|v[1:]| <= v[0]`` in Nesterov and Todd's scaling, starting on the cone's axis."""

    def __init__(self, radius: float, size: int, mu: float) -> None:
        axis = np.eye(1, size + 1)[0]
        self.slack, self.dual, self._weights, self.degree = radius * axis, mu / radius * axis, None, 1.0
        self._rescale()

    def _rescale(self) -> None:
        primal, dual = _lorentz_norm(self.slack), _lorentz_norm(self.dual)
        middle = _reflect(self.slack) / primal + self.dual / dual
        self.axis = middle / np.sqrt(2 + 2 * dot(self.slack, self.dual) / (primal * dual))
        self.ratio = dual / primal

    def _shrink(self, vector: Vector) -> Vector:
        return np.sqrt(self.ratio) * _boost(self.axis, vector)

    def stiffness(self, change: Vector) -> Vector:
        return self.ratio * (2 * dot(self.axis, change) * self.axis - _reflect(change))

    def pull(self, mu: float, predicted: Move | None) -> Vector:
        target = mu * np.eye(1, self.slack.size)[0]
        if predicted is not None:
            left = self._shrink(predicted.slack)
            right = _boost(_reflect(self.axis), predicted.dual) / np.sqrt(self.ratio)
            target -= np.concatenate([[dot(left, right)], left[0] * right[1:] + right[0] * left[1:]])
        scaled = self._shrink(self.slack)
        head = dot(_reflect(scaled), target) / _lorentz_norm(scaled) ** 2
        return self._shrink(np.concatenate([[head], (target[1:] - head * scaled[1:]) / scaled[0]]))

    def advance(self, move: Move, primal: float, dual: float) -> None:
        super().advance(move, primal, dual)
        self._rescale()

    def haste(self, inside: Vector, change: Vector) -> float:
        length = _lorentz_norm(inside)
        relative = _boost(_reflect(inside) / length, change) / length
        return max(np.sqrt(dot(relative[1:], relative[1:])) - relative[0], 0.0)
