"""The rounds at which a run is recorded."""

import functools
from collections.abc import Iterable, Iterator, Set

import numpy as np

from adajax.base import checks

MAX_CHECKPOINTS = 1_000_000


def resolve(checkpoints: int | Iterable[int], rounds: int) -> tuple[int, ...]:
    """Increasing rounds that end with the last: those listed, or that many spaced geometrically."""
    checkpoints = list(checkpoints) if isinstance(checkpoints, Set | Iterator) else checkpoints
    if np.ndim(checkpoints) == 0:  # type: ignore[arg-type]
        return _geometric(_within_limit(min(checks.count("checkpoints", checkpoints), rounds)), rounds)
    listed = np.asarray(checkpoints)
    _within_limit(listed.size)
    if listed.size and not (
        listed.dtype.kind in "iuf" and np.all((listed % 1 == 0) & (listed >= 1) & (listed <= rounds))
    ):
        raise ValueError(f"checkpoints must be whole rounds from 1 to {rounds}, got {checkpoints!r}")
    return tuple(np.union1d(listed, rounds).astype(int).tolist())


def _within_limit(count: int) -> int:
    if count > MAX_CHECKPOINTS:
        raise ValueError(f"{count:,} checkpoints are too many; the limit is {MAX_CHECKPOINTS:,}")
    return count


@functools.lru_cache(maxsize=16)
def _geometric(count: int, rounds: int) -> tuple[int, ...]:
    spaced = np.round(np.geomspace(rounds, 1, count)[::-1]).astype(int)
    return tuple(np.maximum(spaced, np.arange(1, count + 1)).tolist())
