"""All that is kept for each feature, in one array, so that a non-zero costs one cache miss."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from adajax.base.node import Node, PyTree, static
from adajax.harness.engine import loops
from adajax.methods.rules import Memory


class Entry(NamedTuple):
    """One feature, up to date through round ``played``. Its numbers are scalars, or one for each class."""

    params: Array
    memory: Memory
    marks: PyTree
    total: Array
    #: This round's gradient so far, where a feature can occur more than once in a round.
    pending: PyTree
    played: Array


class Table(Node):
    """Entries as rows of raw bits, which hold floats and the round alike."""

    bits: Array
    structure: Any = static()
    shape: tuple[int, ...] = static()
    dtype: Any = static()

    @classmethod
    def of(cls, entries: Entry) -> "Table":
        """From entries whose leaves have a leading axis over the features."""
        params = entries.params
        table = cls(params, jax.tree.structure(entries), params.shape[1:], params.dtype)
        return table.replace(bits=jax.vmap(table._pack)(entries))

    @property
    def features(self) -> int:
        return len(self.bits)

    def read(self, feature: Array) -> Entry:
        return self._unpack(loops.row(self.bits, feature))

    def visit(
        self, feature: Array, function: Callable[..., PyTree], *arguments: PyTree
    ) -> tuple["Table", PyTree]:
        """``entry, found = function(entry, *arguments)`` on one feature. An entry of None is not written."""

        def on_bits(bits: Array, *arguments: PyTree) -> PyTree:
            entry, found = function(self._unpack(bits), *arguments)
            return entry and self._pack(entry), found

        bits, found = loops.as_one_step(on_bits, loops.row(self.bits, feature), *arguments)
        return self if bits is None else self.replace(bits=loops.with_row(self.bits, bits, feature)), found

    def entries(self) -> Entry:
        return jax.vmap(self._unpack)(self.bits)

    def _pack(self, entry: Entry) -> Array:
        *numbers, played = jax.tree.leaves(entry)
        integer = jnp.dtype(f"int{8 * self.dtype.itemsize}")
        fields = [lax.bitcast_convert_type(jnp.ravel(leaf).astype(self.dtype), integer) for leaf in numbers]
        return jnp.concatenate([*fields, played.astype(integer)[None]])

    def _unpack(self, row: Array) -> Entry:
        size = math.prod(self.shape)
        fields = (row[first : first + size].reshape(self.shape) for first in range(0, len(row) - 1, size))
        numbers = [lax.bitcast_convert_type(field, self.dtype) for field in fields]
        return jax.tree.unflatten(self.structure, [*numbers, row[-1].astype(jnp.int32)])
