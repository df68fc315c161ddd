"""Gram-Schmidt against many frames at once. A group of frames has axes (shift, slot, entry)."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from adajax.geometry.matrix.flat import most

_MOST_PASSES = 3


def outside(groups: tuple[Array, ...], in_use: Array, filled: Array, vectors: Array, spare: Array) -> Array:
    """What is left of each shift's vector outside the ``filled`` slots of its frame.

    Only the first ``in_use`` groups are touched. ``spare`` is squared length that a vector has elsewhere.
    """
    parts = zip(groups, _by_group(groups, vectors), _by_group(groups, spare), strict=True)
    return jnp.concatenate(
        [
            _outside(group, index < in_use, filled, *own)
            for index, (group, *own) in enumerate(parts)
            if len(group)
        ]
    )


def extended(groups: tuple[Array, ...], vectors: Array, slot: Array) -> tuple[Array, ...]:
    return tuple(
        lax.dynamic_update_index_in_dim(group, own, slot, 1, allow_negative_indices=False)
        for group, own in zip(groups, _by_group(groups, vectors), strict=True)
    )


def _by_group(groups: tuple[Array, ...], array: Array) -> list[Array]:
    ends = np.cumsum([0, *map(len, groups)])
    return [array[a:b] for a, b in itertools.pairwise(ends)]


def _outside(group: Array, wanted: Array, filled: Array, vectors: Array, spare: Array) -> Array:
    contract = functools.partial(jnp.einsum, precision=lax.Precision.HIGHEST)

    def subtract(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        before, _, passes = state
        shares = jnp.where(filled, contract("jkn,jn->jk", group, before), 0)
        after = before - contract("jk,jkn->jn", shares, group)
        # A vector that lost most of its length is largely rounding, and needs another pass (Kahan).
        shrank = jnp.any(jnp.sum(shares**2, axis=1) > 3 * (jnp.sum(after**2, axis=1) + spare))
        return after, most(shrank) & (passes < _MOST_PASSES), passes + 1

    return lax.while_loop(lambda state: state[1], subtract, (vectors, wanted, jnp.int32(1)))[0]
