"""``x ** -0.5`` as a short sum of ``weight / (x + shift)``, by Zolotarev's best rational approximation."""

import functools
import math
from typing import NamedTuple

import numpy as np


class Ladder(NamedTuple):
    """Sums of rising length, one a row, for x between ``least_roots ** 2`` and 1.

    Row i has weights only in the first i + 1 groups of shifts, so the other groups need not be computed.
    """

    shifts: np.ndarray
    weights: np.ndarray
    least_roots: np.ndarray
    groups: tuple[int, ...]


GROUPS = 3


def zolotarev(least_root: float, terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Shifts, rising, and weights. Zeros and poles interlace at equal steps of a Jacobi elliptic function."""
    log_nome = 2 * math.log(least_root / 4) + least_root**2 / 2
    angles, n = -log_nome * np.arange(1, 2 * terms)[:, None] / (4 * terms), np.arange(-4, 5)
    odd = np.sum((-1.0) ** n * np.exp(log_nome * (n + 0.5) ** 2 + (2 * n + 1) * angles), axis=1)
    even = np.sum((-1.0) ** n * np.exp(log_nome * n**2 + 2 * n * angles), axis=1)
    nodes = least_root * (odd / even) ** 2
    shifts, zeros = nodes[::2], nodes[1::2]
    weights = np.array([np.prod((zeros - s) / (np.delete(shifts, j) - s)) for j, s in enumerate(shifts)])
    x = np.geomspace(least_root**2, 1, 64 * terms)
    ratios = np.sqrt(x) * np.sum(weights / (x[:, None] + shifts), axis=1)
    return shifts, weights * 2 / (ratios.min() + ratios.max())


def terms_for(least_root: float, tolerance: float) -> int:
    return math.ceil(math.log(4 / tolerance) * math.log(4 / least_root) / math.pi**2)


@functools.cache
def root_ladder(least_roots: tuple[float, ...], tolerance: float, dtype: np.dtype) -> Ladder:
    """Sums with relative error ``tolerance`` over up to ``GROUPS`` ever wider ranges."""
    counts = [terms_for(root, tolerance) for root in least_roots]
    shifts, weights = np.ones((2, len(counts), counts[-1]), dtype) * np.array([1, 0], dtype)[:, None, None]
    for row, (root, count) in enumerate(zip(least_roots, counts, strict=True)):
        shifts[row, :count], weights[row, :count] = zolotarev(root, count)
    groups = np.diff([0, *counts, *[counts[-1]] * (GROUPS - len(counts))])
    return Ladder(shifts, weights, np.array(least_roots, dtype), tuple(groups.tolist()))


@functools.cache
def inverse_ladder(dtype: np.dtype) -> Ladder:
    """``1 / x`` itself, with a shift far below any eigenvalue that counts."""
    one = np.ones((1, 1), dtype)
    return Ladder(one * np.finfo(dtype).eps ** 3, one, np.zeros(1, dtype), (1, *[0] * (GROUPS - 1)))
