"""G, the sum of the gradients' outer products, kept so that shifted systems cost O(d^2) a round.

The record of G is ``rows``: a root factor, and below it the gradients since the last refresh. A refresh takes
their SVD. Between refreshes, each shift s has a frame: an orthonormal basis for the vectors
``(y / sqrt(roots**2 + s), e_slot)``, where y is a gradient in the SVD's basis. What is left of a vector
outside that frame, scaled once more, is ``(G + s)^-1`` times it. G is never formed, so no digits are lost
to squaring.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from adajax.base import trees
from adajax.base.floats import at_least
from adajax.geometry.matrix.flat import change_if, dot, most, quotient
from adajax.geometry.matrix.spectral import above_noise, decompose, noise_level
from adajax.methods.matrix import frames
from adajax.methods.matrix.frames import Group
from adajax.methods.matrix.quadrature import Ladder


class Scales(NamedTuple):
    """What a refresh fixes. Frames measure in ``unit``, above which no singular value may grow."""

    roots: Array
    offset: Array
    unit: Array
    shifts: Array
    weights: Array
    groups: Array
    first_slot: Array
    #: ``(roots**2 + offset + shifts) ** -0.5``, a row for each shift.
    scaling: Array


class Tally(NamedTuple):
    """The leading ``rank`` rows of the basis span the gradients.

    Their largest singular value lies between ``least_reach`` and ``reach``, and ``least_root`` is the
    smallest that a row had when it was made. ``mixed`` says that a gradient has since added no row.
    """

    rank: Array
    least_root: Array
    least_reach: Array
    reach: Array
    mixed: Array
    last_slot: Array


class Ledger(NamedTuple):
    #: ``rows``, flat: XLA would otherwise transpose the matrix for LAPACK in every round.
    entries: Array
    basis: Array
    scales: Scales
    tally: Tally
    frames: tuple[Group, ...]

    @classmethod
    def blank(cls, size: int, period: int, ladder: Ladder) -> "Ledger":
        dtype = ladder.shifts.dtype
        zero, one = jnp.zeros((), dtype), jnp.ones((), dtype)
        scales = _scales(jnp.zeros(size, dtype), zero, one * _least_unit(dtype), ladder, 0, jnp.int32(period))
        tally = Tally(jnp.int32(0), zero, zero, zero, jnp.asarray(False), jnp.int32(period - 1))
        blanks = frames.blank(ladder.groups, period, size + period, dtype)
        return cls(
            jnp.zeros((size + period) * size, dtype), jnp.eye(size, dtype=dtype), scales, tally, blanks
        )

    @property
    def size(self) -> int:
        return len(self.basis)

    @property
    def rows(self) -> Array:
        return self.entries.reshape(-1, self.size)

    @property
    def period(self) -> int:
        return len(self.entries) // self.size - self.size

    @property
    def live(self) -> Array:
        return jnp.arange(self.size) < self.tally.rank

    def resolve(self, coordinates: Array) -> Array:
        """``(G + offset + s)^-1`` times a vector in the span, for each shift, in the basis and its unit."""
        left = self._outside_frames(coordinates, None, jnp.zeros_like(self.scales.shifts))
        return left[:, : self.size] * self.scales.scaling

    def record(
        self, gradient: Array, count: Array, ladder: Ladder, offset: Array, least_unit: Array
    ) -> tuple["Ledger", Array, Array]:
        """The ledger with round ``count``'s gradient in it, and the gradient's ``resolve``.

        The third result is its length in the unit if it is orthogonal to all before it, and otherwise 0.
        """
        slot = lax.rem(count - 1, jnp.int32(self.period))

        def refresh(parts: tuple[Any, ...]) -> tuple[Any, ...]:
            length, rows = trees.norm(gradient), parts[0].reshape(-1, self.size)
            rows, basis, scales, tally = _refreshed(rows, slot, length, ladder, offset, least_unit)
            return rows.ravel(), basis, scales, tally, dot(basis, gradient / scales.unit), length

        measured = gradient / self.scales.unit  # if this overflows, a refresh follows
        coordinates, length = dot(self.basis, measured), jnp.sqrt(dot(measured, measured)) * self.scales.unit
        outgrown = jnp.maximum(jnp.hypot(self.tally.reach, length), least_unit) > self.scales.unit
        stale = (slot <= self.tally.last_slot) | outgrown | (offset != self.scales.offset)
        stale |= self._is_in_doubt(coordinates, length)
        entries, basis, scales, tally, coordinates, length = change_if(
            stale, refresh, (*self[:4], coordinates, length)
        )
        tally = tally._replace(
            least_reach=jnp.maximum(tally.least_reach, length),
            reach=jnp.hypot(tally.reach, length),
            last_slot=slot,
        )
        place = (self.size + slot) * self.size
        entries = lax.dynamic_update_slice(entries, gradient, (place,), allow_negative_indices=False)
        return Ledger(entries, basis, scales, tally, self.frames)._extended(coordinates, slot)

    def _distance(self, coordinates: Array) -> Array:
        """From the span."""
        return jnp.sqrt(dot(jnp.where(self.live, 0, coordinates), coordinates))

    def _is_in_doubt(self, coordinates: Array, length: Array) -> Array:
        """Whether a gradient may only seem to leave the span, because the basis is known too roughly.

        A row made from nearly dependent gradients points a little astray, and stays so until a refresh.
        """
        tally, distance = self.tally, self._distance(coordinates)
        noise = noise_level(coordinates) * tally.least_reach / self.scales.unit
        return tally.mixed & (noise < distance) & (distance * tally.least_root < 4 * noise * length)

    def _outside_frames(self, coordinates: Array, slot: Array | None, spare: Array) -> Array:
        slots, last = jnp.arange(self.period), self.tally.last_slot
        filled = (self.scales.first_slot <= slots) & (slots <= last if slot is None else slots < slot)
        marker = jnp.zeros(self.period, bool) if slot is None else slots == slot
        scaled = jnp.where(self.live, coordinates, 0) * self.scales.scaling
        vectors = jnp.concatenate([scaled, jnp.tile(marker.astype(scaled.dtype), (len(scaled), 1))], axis=1)
        return frames.outside(self.frames, most(self.scales.groups), filled, vectors, spare)

    def _extended(self, coordinates: Array, slot: Array) -> tuple["Ledger", Array, Array]:
        """Add a gradient to the frames, and to the span if it leaves the span by more than rounding would."""
        distance, scaling = self._distance(coordinates), self.scales.scaling
        left = self._outside_frames(coordinates, slot, (distance * scaling[:, -1]) ** 2)
        squares = jax.vmap(dot)(left, left)
        # The singular value that would appear is the distance over the length of what is left.
        root = distance * lax.rsqrt(squares[0]) * self.scales.unit
        admitted = root > noise_level(coordinates) * self.tally.least_reach

        def admit(parts: tuple[Any, ...]) -> tuple[Any, ...]:
            basis, tally, left, squares, _ = parts
            newest = jnp.where(admitted, distance, 0)
            entry, fresh = newest * scaling[:, -1], jnp.arange(left.shape[1]) == tally.rank
            direction = quotient(jnp.where(self.live, 0, coordinates), newest)
            lone = jnp.where(jnp.any(self.live & (coordinates != 0)), 0, newest)
            left, squares = left + jnp.where(fresh, entry[:, None], 0), squares + entry**2
            return _turned(direction, tally.rank, basis), _widened(tally, admitted, root), left, squares, lone

        tally = self.tally._replace(mixed=self.tally.mixed | ~admitted)
        parts = self.basis, tally, left, squares, jnp.zeros_like(root)
        basis, tally, left, squares, lone = change_if(admitted, admit, parts)
        inverse_length = lax.rsqrt(squares)[:, None]
        ledger = self._replace(
            basis=basis, tally=tally, frames=frames.extended(self.frames, left * inverse_length, slot)
        )
        return ledger, left[:, : self.size] * inverse_length * (scaling * inverse_length), lone


def _widened(tally: Tally, admitted: Array, root: Array) -> Tally:
    is_least = admitted & ((root < tally.least_root) | (tally.rank == 0))
    rank = tally.rank + admitted.astype(tally.rank.dtype)
    return tally._replace(rank=rank, least_root=jnp.where(is_least, root, tally.least_root))


def _turned(direction: Array, row: Array, basis: Array) -> Array:
    """Householder's reflection, which makes the unit vector ``direction @ basis`` this row of the basis."""
    here = jnp.arange(len(basis)) == row
    sign = jnp.where(jnp.sum(jnp.where(here, direction, 0)) < 0, -1, 1).astype(basis.dtype)
    acts = jnp.any(direction != 0)
    normal = direction + jnp.where(here & acts, sign, 0)
    reflected = basis - quotient(2 * normal, jnp.sum(normal**2))[:, None] * dot(normal, basis)
    return reflected * jnp.where(here & acts, -sign, 1)[:, None]


def _least_unit(dtype: Any) -> float:
    return 4 * float(jnp.finfo(dtype).tiny)


def _scales(
    roots: Array, offset: Array, unit: Array, ladder: Ladder, row: Array | int, slot: Array
) -> Scales:
    shifts, weights = jnp.asarray(ladder.shifts)[row], jnp.asarray(ladder.weights)[row]
    scaling = lax.rsqrt((jnp.hypot(roots, jnp.sqrt(offset)) / unit) ** 2 + shifts[:, None])
    return Scales(roots, offset, unit, shifts, weights, jnp.asarray(row + 1, jnp.int32), slot, scaling)


def _refreshed(
    rows: Array, slot: Array, length: Array, ladder: Ladder, offset: Array, least_unit: Array
) -> tuple[Array, Array, Scales, Tally]:
    """Decompose G, and choose the shortest sum that will hold for its spectrum until the next refresh."""
    size, period = rows.shape[1], len(rows) - rows.shape[1]
    left, roots, basis = decompose(rows)
    roots, reach = above_noise(roots), jnp.hypot(roots[0], jnp.sqrt(offset))
    expected = jnp.maximum(trees.norm(rows[size:]), length * period**0.5)
    unit = at_least(jnp.maximum(1.25 * jnp.hypot(reach, expected), least_unit), _least_unit(rows.dtype))
    too_narrow = jnp.hypot(roots[-1], jnp.sqrt(offset)) / unit < ladder.least_roots[:-1]
    scales = _scales(roots, offset, unit, ladder, jnp.sum(too_narrow, dtype=jnp.int32), slot)
    rank = jnp.sum(roots != 0, dtype=jnp.int32)
    tally = Tally(rank, roots[jnp.maximum(rank - 1, 0)], roots[0], reach, jnp.asarray(False), slot - 1)
    return jnp.pad(_compressed(rows, left), ((0, period), (0, 0))), basis, scales, tally


def _compressed(rows: Array, left: Array) -> Array:
    """A square root factor of the same G.

    The SVD's own product is off by a rounding of the largest singular value, which would build up in the
    smallest. A rotation of the rows leaves each direction with errors relative to itself.
    """
    size = rows.shape[1]
    rotated = dot(left[:size].T, rows[:size]) + dot(left[size:].T, rows[size:])
    return rotated - rotated * (_excess_length(left) / 2)[:, None]


def _excess_length(columns: Array) -> Array:
    """Each column's squared length less 1, to far below a rounding: it would bias every refresh alike."""
    steps = 2.0 ** (jnp.finfo(columns.dtype).nmant // 2)  # multiples of 1 / steps square and add exactly
    coarse = jnp.round(columns * steps) / steps
    return (jnp.sum(coarse**2, axis=0) - 1) + jnp.sum((columns - coarse) * (columns + coarse), axis=0)
