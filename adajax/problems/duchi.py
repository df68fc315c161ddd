"""The two examples that open Duchi, Hazan and Singer (2011): hinge losses along orthogonal directions."""

import math
from typing import Any

import numpy as np

from adajax.base import checks
from adajax.geometry import Box, Domain, L2Ball
from adajax.problems.problem import Problem
from adajax.problems.tabular import supervised

# A rotated margin of exactly 1 would round to either side of the hinge's kink, and decide the run.
_MARGIN_ROOM = 1 + 1e-4


def _signed(directions: np.ndarray, domain: Domain, options: dict[str, Any]) -> Problem:
    """Each direction with alternating signs, labelled by its sign."""
    signs = np.resize([1.0, -1.0], len(directions))
    return supervised(directions * signs[:, None], signs, "hinge", domain, **options)


def duchi_diagonal(
    dim: int = 20, rounds: int | None = None, *, epsilon: float = 0.01, **options: Any
) -> Problem:
    """The first coordinate for ``epsilon ** -2`` rounds, and then the others in turn, on [-1, 1]^dim.

    AdaGrad learns each coordinate from one example and loses ``dim``. OGD's step ``1 / sqrt(t)`` has fallen
    to ``epsilon`` by then, and it loses about ``(dim - 1) / (2 * epsilon)``. By default the rounds last
    until it has learned them all.

    >>> import adajax
    >>> problem = adajax.problems.duchi_diagonal()
    >>> print(adajax.run(adajax.adagrad(2**0.5, domain=problem.domain), problem, comparator=None).loss[-1])
    20.0
    """
    dim, epsilon = checks.count("dim", dim, least=2), checks.positive("epsilon", epsilon)
    lead = max(round(epsilon**-2), 1)
    # Each visit gains 1 / sqrt(t), and these are enough visits for that to add up to 1.
    enough = lead + (dim - 1) * math.ceil(1 / epsilon + dim / 4 + 2)
    later = np.arange(enough if rounds is None else checks.count("rounds", rounds, least=2)) - lead
    coordinates = np.where(later < 0, 0, 1 + later % (dim - 1))
    return _signed(np.eye(dim)[coordinates], Box(-1.0, 1.0), options)


def duchi_full_matrix(dim: int = 20, rounds: int = 400, **options: Any) -> Problem:
    """The vectors of a dense orthonormal basis in turn, on the ball of radius ``sqrt(dim)``.

    No coordinate is sparse, but ``adagrad_full(1.0)`` learns each vector from one example and loses ``dim``.

    >>> import adajax
    >>> problem = adajax.problems.duchi_full_matrix()
    >>> print(f"{adajax.run(adajax.adagrad_full(1.0, domain=problem.domain), problem).loss[-1]:.2f}")
    20.00
    """
    dim, rounds = checks.count("dim", dim), checks.count("rounds", rounds, least=2)
    centres = np.arange(dim) + 0.5
    cosines = np.sqrt(2 / dim) * np.cos(np.pi / dim * np.outer(centres, centres))
    return _signed(_MARGIN_ROOM * cosines[np.arange(rounds) % dim], L2Ball(dim**0.5), options)
