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
from adajax.geometry.matrix.flat import change_if, dot, most, quotient
from adajax.geometry.matrix.spectral import noise_level
from adajax.methods.matrix import frames, refresh
from adajax.methods.matrix.frames import Group
from adajax.methods.matrix.quadrature import Ladder
from adajax.methods.matrix.refresh import Request, Scales, Tally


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
        scales, tally = refresh.blank(size, period, ladder)
        blanks = frames.blank(ladder.groups, size, period, dtype)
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

    def record(self, gradient: Array, count: Array, request: Request) -> tuple["Ledger", Array, Array]:
        """The ledger with round ``count``'s gradient in it, and the gradient's ``resolve``.

        The third result is its length in the unit if it is orthogonal to all before it, and otherwise 0.
        """
        slot = lax.rem(count - 1, jnp.int32(self.period))

        def renew(parts: tuple[Any, ...]) -> tuple[Any, ...]:
            length, rows = trees.norm(gradient), parts[0].reshape(-1, self.size)
            rows, basis, scales, tally = refresh.refreshed(rows, slot, length, request)
            return rows.ravel(), basis, scales, tally, dot(basis, gradient / scales.unit), length

        measured = gradient / self.scales.unit  # if this overflows, a refresh follows
        coordinates, length = dot(self.basis, measured), jnp.sqrt(dot(measured, measured)) * self.scales.unit
        outgrown = jnp.maximum(jnp.hypot(self.tally.reach, length), request.eps) > self.scales.unit
        stale = (slot <= self.tally.last_slot) | outgrown | (request.offset != self.scales.offset)
        stale |= self._is_in_doubt(coordinates, length)
        entries, basis, scales, tally, coordinates, length = change_if(
            stale, renew, (*self[:4], coordinates, length)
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
            basis=basis,
            tally=tally,
            frames=frames.extended(self.frames, self.scales.groups, left * inverse_length, slot),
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
