"""A linear model's examples as distinct rows, each weighted by how often a prefix has seen it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from adajax.problems.comparator.design import Matrix
from adajax.problems.comparator.solution import Vector
from adajax.problems.comparator.stream import Stream
from adajax.problems.problem import Draw, Problem
from adajax.problems.sources import Rows
from adajax.problems.sparse_rows import SparseRows

_UNFOLDED_ENTRIES = 2**18
_SPARSE_SHARE = 0.2  # below this share of non-zeros, dense features are faster compressed


class Table(NamedTuple):
    """``weights[rounds][i]`` is row i's total weight in that many rounds."""

    features: Matrix
    labels: Vector
    weights: dict[int, Vector]


def _compressed(dense: np.ndarray) -> Matrix:
    """Several times faster than SciPy's own conversion, which looks for non-zeros by row and column."""
    places, (rows, width) = np.flatnonzero(dense != 0), dense.shape
    starts = np.searchsorted(places, np.arange(rows + 1) * width)
    return scipy.sparse.csr_array((dense.ravel()[places].astype(float), places % width, starts), dense.shape)


def _stored(source: Rows) -> tuple[Matrix, Vector]:
    features, labels = source.data
    if isinstance(features, SparseRows):
        return features.to_scipy().astype(float), np.asarray(labels)
    dense = np.asarray(features)
    is_sparse = np.count_nonzero(dense) < _SPARSE_SHARE * dense.size
    return _compressed(dense) if is_sparse else dense.astype(float), np.asarray(labels)


def _generated(stream: Stream) -> tuple[Matrix, Vector, np.ndarray]:
    chunks = [(_compressed(x.reshape(y.size, -1)), y.ravel(), weights) for (x, y), weights in stream]
    features, labels, weights = zip(*chunks, strict=True)
    return scipy.sparse.vstack(features, format="csr"), np.concatenate(labels), np.concatenate(weights)


def _folded(stream: Stream, checkpoints: tuple[int, ...]) -> Table:
    """Generated least squares. Once rows outweigh their Gram matrix, a root of it stands in for them."""
    blocks: list[Matrix] = []
    settled, entries, counts = 0, 0, {}
    for (x, y), weights, end in stream.pieces(checkpoints):
        rows = np.c_[x.reshape(y.size, -1), y.ravel()]
        blocks.append(_compressed(rows * np.sqrt(weights).reshape(-1, 1)))
        if (entries := entries + blocks[-1].nnz + y.size) > max(_UNFOLDED_ENTRIES, 2 * rows.shape[1] ** 2):
            pending = scipy.sparse.vstack(blocks[settled:])
            values, vectors = np.linalg.eigh((pending.T @ pending).toarray())
            blocks[settled:], entries = [_compressed((vectors * np.sqrt(np.maximum(values, 0))).T)], 0
        if end in checkpoints:
            settled, entries, counts[end] = len(blocks), 0, sum(block.shape[0] for block in blocks)
    whole = scipy.sparse.vstack(blocks, format="csr")
    seen = {end: 1.0 * (np.arange(whole.shape[0]) < count) for end, count in counts.items()}
    return Table(whole[:, :-1], whole[:, [-1]].toarray().ravel(), seen)


def _distinct(features: Matrix, labels: Vector) -> tuple[np.ndarray, np.ndarray]:
    """Representative rows, and each row's place among them. Rows that only hash alike stay apart."""
    probe = np.random.default_rng(0).random(features.shape[1])
    _, first, group = np.unique(features @ probe + labels, return_index=True, return_inverse=True)
    twins = first[group]
    copies = np.flatnonzero(twins != np.arange(len(twins)))
    differ = np.asarray((features[copies] != features[twins[copies]]).sum(axis=1)) > 0
    apart = copies[differ | (labels[copies] != labels[twins[copies]])]
    twins[apart] = apart
    return np.unique(twins, return_inverse=True)


def table_of(problem: Problem, draw: Draw, checkpoints: tuple[int, ...]) -> Table:
    source = problem.source
    if isinstance(source, Rows):
        features, labels = _stored(source)
        places = Stream(source.replace(data=None), draw.source, problem.rounds, method="locate")
        rows, weights = map(np.concatenate, zip(*places, strict=True))
    elif problem.loss.name == "squared":
        return _folded(Stream(source, draw.source, problem.rounds), checkpoints)
    else:
        features, labels, weights = _generated(Stream(source, draw.source, problem.rounds))
        rows = np.arange(weights.size).reshape(weights.shape)
    if problem.loss.name in ("hinge", "logistic"):
        signed = features * labels[:, None].astype(float)
        features, labels = signed if isinstance(signed, np.ndarray) else signed.tocsr(), np.ones(len(labels))
    kept, group = _distinct(features, labels)
    totals, total = {}, np.zeros(len(kept))
    for start, end in zip((0, *checkpoints), checkpoints, strict=False):
        total = total + np.bincount(group[rows[start:end]].ravel(), weights[start:end].ravel(), len(kept))
        totals[end] = total
    return Table(features[kept], labels[kept].astype(float), totals)
