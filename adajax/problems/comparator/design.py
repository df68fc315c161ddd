"""A matrix of features, dense or sparse, and the Newton systems of a linear model on it."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from adajax.problems.comparator import systems
from adajax.problems.comparator.solution import Vector

Matrix = Any  # an ndarray or a csr_array

_MOST_PAIRS = 2**24


class Design:
    """Parameters are flat, and scores have one row for each row of ``matrix``."""

    def __init__(self, matrix: Matrix, outputs: tuple[int, ...] = ()) -> None:
        self.matrix, self._transposed, self.outputs = matrix, matrix.T, outputs
        self.classes = int(np.prod(outputs))
        self.is_factored = matrix.shape[1] * self.classes <= systems.MOST_FACTORED

    def scores(self, point: Vector) -> np.ndarray:
        return self.matrix @ point.reshape(-1, *self.outputs)

    def slope(self, duals: np.ndarray) -> Vector:
        return (self._transposed @ duals).ravel()

    def sizes(self, weights: Vector) -> Vector:
        """For each parameter, the weighted sum of its feature's magnitudes."""
        return np.repeat(abs(self._transposed) @ weights, self.classes)

    @functools.cached_property
    def _squares(self) -> Matrix:
        return self._transposed * self._transposed

    @property
    def _pair_counts(self) -> np.ndarray:
        lengths = np.diff(self.matrix.indptr).astype(int)
        return lengths * (lengths + 1) // 2

    @functools.cached_property
    def _pairs(self) -> Matrix | None:
        """Column i is the upper triangle of row i's outer product, so a Gram matrix is one product."""
        matrix, lengths, counts = self.matrix, np.diff(self.matrix.indptr), self._pair_counts
        if counts.sum() > _MOST_PAIRS:
            return None
        entries = np.arange(matrix.nnz)
        partners = np.repeat(matrix.indptr[1:], lengths) - entries
        second = np.repeat(entries - (np.cumsum(partners) - partners), partners)
        second += np.arange(second.size)
        columns, width = matrix.indices.astype(np.int32), matrix.shape[1]
        places = np.repeat(columns * width, partners) + columns[second]
        products = np.repeat(matrix.data, partners) * matrix.data[second]
        starts = np.r_[0, np.cumsum(counts)].astype(np.int32)
        return scipy.sparse.csc_array((products, places, starts), shape=(width**2, len(lengths)))

    def gram(self, weights: Vector) -> np.ndarray:
        """``matrix.T @ diag(weights) @ matrix`` for non-negative weights."""
        if isinstance(self.matrix, np.ndarray):
            scaled = self.matrix * np.sqrt(weights)[:, None]
            return scaled.T @ scaled
        if self._pairs is None:
            return (self._transposed @ (self.matrix * weights[:, None])).toarray()
        half = (self._pairs @ weights).reshape(self.matrix.shape[1], -1)
        whole = half + half.T
        np.fill_diagonal(whole, half.diagonal())
        return whole

    def inverse(self, curvatures: Vector, diagonal: Vector) -> systems.Operator:
        """For one score a row, whose second derivatives are ``curvatures``."""
        if self.is_factored:
            return systems.factored(self.gram(curvatures), diagonal)
        return systems.iterative(
            lambda vector: self.slope(curvatures * self.scores(vector)),
            diagonal,
            self._approximate_inverse(curvatures, diagonal),
        )

    def softmax_inverse(self, weights: Vector, shares: np.ndarray, diagonal: Vector) -> systems.Operator:
        """Where row i's Hessian is ``weights[i] * (diag(p) - outer(p, p))`` for ``p = shares[i]``."""
        width, classes, weighted = self.matrix.shape[1], self.classes, weights[:, None] * shares
        if self.is_factored:
            hessian = np.zeros((width, classes, width, classes))
            for a, b in zip(*np.triu_indices(classes, 1), strict=True):
                block = self.gram(weighted[:, a] * shares[:, b])
                hessian[:, a, :, b] = hessian[:, b, :, a] = -block
                hessian[:, a, :, a] += block
                hessian[:, b, :, b] += block
            return systems.factored(hessian.reshape(diagonal.size, -1), diagonal)

        def times(vector: Vector) -> Vector:
            change = self.scores(vector)
            return self.slope(weighted * (change - np.sum(shares * change, axis=1, keepdims=True)))

        parts = diagonal.reshape(width, classes).T
        blocks = list(map(self._approximate_inverse, (weighted * (1 - shares + 1e-12)).T, parts))

        def precondition(vector: Vector) -> Vector:
            columns = zip(blocks, vector.reshape(width, classes).T, strict=True)
            return np.stack([block(column) for block, column in columns], axis=1).ravel()

        return systems.iterative(times, diagonal, precondition)

    @functools.cached_property
    def _heavy(self) -> tuple[np.ndarray, "Design"]:
        width = self.matrix.shape[1]
        counts = np.asarray((self.matrix != 0).sum(axis=0))
        columns = np.sort(
            np.argsort(-counts)[: width if width <= systems.MOST_FACTORED else systems.HEAVY_COLUMNS]
        )
        heavy = Design(self.matrix[:, columns])
        while not isinstance(heavy.matrix, np.ndarray) and heavy._pair_counts.sum() > _MOST_PAIRS:
            columns = np.sort(np.argsort(-counts)[: len(columns) // 2])
            heavy = Design(self.matrix[:, columns])
        return columns, heavy

    def _approximate_inverse(self, curvatures: Vector, diagonal: Vector) -> systems.Operator:
        """Through the rows where they are few; otherwise exact on the commonest columns alone."""
        whole = self._squares @ curvatures + diagonal
        if self.matrix.shape[0] <= systems.MOST_FACTORED < self.matrix.shape[1]:
            return self._woodbury(curvatures, systems.reciprocal(np.maximum(diagonal, 1e-9 * whole)))
        (columns, heavy), ease = self._heavy, systems.reciprocal(whole)
        exact = systems.factored(heavy.gram(curvatures), diagonal[columns] + 1e-9 * whole[columns])

        def precondition(vector: Vector) -> Vector:
            result = ease * vector
            result[columns] = exact(vector[columns])
            return result

        return precondition

    def _woodbury(self, curvatures: Vector, ease: Vector) -> systems.Operator:
        kernel = (self.matrix * ease) @ self._transposed
        kernel = kernel if isinstance(kernel, np.ndarray) else kernel.toarray()
        inner = systems.factored(kernel, 1 / np.maximum(curvatures, 1e-200))
        return lambda vector: ease * (vector - self._transposed @ inner(self.matrix @ (ease * vector)))
