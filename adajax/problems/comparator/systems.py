"""Solvers of positive semi-definite systems that are indifferent to the scale of each unknown."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtrsv

from adajax.problems.comparator.solution import Vector, dot

Operator = Callable[[Vector], Vector]

MOST_FACTORED = 1024
HEAVY_COLUMNS = 512  # those that the preconditioner of a wider system solves for exactly
_TOLERANCE = 0.03  # the next Newton step mends what is left
_MOST_PRODUCTS = 300


def reciprocal(values: Vector) -> Vector:
    return np.where(values > 1e-300, 1 / values, 0)


def factored(matrix: np.ndarray, diagonal: Vector) -> Operator:
    """The inverse of ``matrix + diag(diagonal)``, with the least ridge that works. Overwrites ``matrix``."""
    scale = np.sqrt(reciprocal(matrix.diagonal() + diagonal))
    matrix *= scale
    matrix *= scale[:, None]
    for ridge in 10.0 ** np.arange(-14, 1, 2):
        np.fill_diagonal(matrix, 1 + ridge)
        try:
            # NumPy's, as is the product before it: SciPy's copy of BLAS would compete with its threads.
            upper = np.linalg.cholesky(matrix).T
        except np.linalg.LinAlgError:
            continue
        return lambda vector: scale * dtrsv(upper, dtrsv(upper, scale * vector, trans=1))
    return lambda vector: scale**2 * vector


def iterative(times: Operator, diagonal: Vector, precondition: Operator) -> Operator:
    """The inverse of ``times + diag(diagonal)`` by conjugate gradients, which stop in its own norm.

    ``scipy.sparse.linalg.cg`` stops on the Euclidean residual, which sees only the largest features.
    """

    def solve(residual: Vector) -> Vector:
        solution, direction = np.zeros_like(residual), precondition(residual)
        first = size = dot(residual, direction)
        for _ in range(_MOST_PRODUCTS):
            if not size > _TOLERANCE**2 * first:
                break
            image = times(direction) + diagonal * direction
            if not (bending := dot(direction, image)) > 0:
                break
            solution += size / bending * direction
            residual = residual - size / bending * image
            steepest = precondition(residual)
            previous, size = size, dot(residual, steepest)
            direction = steepest + size / previous * direction
        return solution

    return solve
