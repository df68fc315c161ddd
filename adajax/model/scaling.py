"""Shrinking features of outsize values, for which no one learning rate would do."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_SAMPLE_ROWS = 5000
# Above the logarithm of any real count, so that a click log is left alone and pays nothing.
_LARGEST_KEPT = 32.0

NO_FACTORS = np.ones(1, np.float32)


def infer_factors(X: csr_matrix) -> np.ndarray:
    """A factor for each of the first features, and a last one of 1 for the rest.

    They are powers of two, so that folding them into the weights rounds nothing.
    """
    end = X.indptr[min(_SAMPLE_ROWS, X.shape[0])]
    sizes = np.abs(X.data[:end])
    outsize = (sizes > _LARGEST_KEPT) & np.isfinite(sizes)
    indices = X.indices[:end][outsize]
    factors = np.ones(int(indices.max(initial=-1)) + 2, np.float32)
    np.minimum.at(factors, indices, np.ldexp(np.float32(1), -np.frexp(sizes[outsize])[1]))
    return factors


def scale_rows(X: csr_matrix, factors: np.ndarray) -> csr_matrix:
    if len(factors) == 1:
        return X
    scaled = copy.copy(X)
    scaled.data = X.data * factors.take(X.indices, mode="clip")
    return scaled


def scale_weights(weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Weights that give on the original rows what these give on the scaled ones."""
    scaled = weights.copy()
    scaled[: len(factors) - 1] *= factors[:-1]
    return scaled
