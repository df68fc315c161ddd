"""One round: passes over the non-zeros of its rows."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from adajax.base import trees
from adajax.base.node import Node, PyTree
from adajax.harness.engine import loops, scoring
from adajax.harness.engine.sparse import features
from adajax.harness.engine.sparse.table import Entry, Table
from adajax.methods.bounds import Theorem
from adajax.methods.bounds.theorem import Terms
from adajax.methods.idle import Idling
from adajax.problems.problem import Problem


class Packed(NamedTuple):
    table: Table
    #: The state of a metric that all features share.
    shared: PyTree
    timeline: PyTree


class Rows(NamedTuple):
    """A round's rows: where their non-zeros begin and end, their labels and their shares of the mean."""

    begin: Array
    end: Array
    label: Array
    weight: Array


class Round(Node):
    problem: Problem
    idling: Idling
    theorem: Theorem | None
    rows: Rows
    played: Array

    def play(self, packed: Packed, terms: Terms) -> tuple[Packed, Terms, Array, Array]:
        """Also the rows' scores, and a zero that is NaN if a step was not finite."""
        table, shared, timeline = packed
        table, terms, scores = self._score(table, terms, timeline)
        slopes = scoring.slope(self.problem, scores, self.rows.label)
        slopes = (slopes.T * self.rows.weight.astype(slopes.dtype)).T
        if self._merges:
            table = self._gather_gradients(table, slopes)
        stepper = features.Stepper.at(self.idling.rule, self.theorem, self.played + 1)
        metric, clock = stepper.rule.metric, stepper.clock
        if not metric.coordinatewise:
            shared = metric.update(
                shared, stepper.rule.limited(jnp.sqrt(self._squared_norm(table, slopes))), clock.metric
            )
            stepper = stepper.holding(metric.form(shared, clock.metric))
        if timeline is not None:
            step_size = metric.form(shared, clock.metric).solve(clock.rate.astype(table.dtype))
            timeline = self.idling.note(timeline, clock.count, step_size)
        table, terms, probe = self._step(stepper, table, terms, slopes)
        return Packed(table, shared, timeline), terms, scores, probe

    @property
    def _merges(self) -> bool:
        """Whether a feature can occur twice in a round."""
        return self.problem.source.batch_size > 1 or not self.problem.source.data[0].is_distinct  # type: ignore[union-attr]

    def _each_nonzero(
        self, visit: Callable[..., PyTree], table: Table, own: PyTree, row: Array
    ) -> tuple[Table, PyTree]:
        """``entry, own = visit(entry, value, own)`` along a row. An entry of None is not written."""
        matrix = self.problem.source.data[0]  # type: ignore[union-attr]

        end = loops.row(self.rows.end, row)

        def body(position: Array, carry: PyTree) -> PyTree:
            table, own = carry
            feature, value = matrix.nonzero(position, end)
            entry, own = visit(table.read(feature), value.astype(table.dtype), own)
            return table if entry is None else table.write(feature, entry), own

        return lax.fori_loop(loops.row(self.rows.begin, row), end, body, (table, own))

    def _each_row(self, visit: Callable[[Array, PyTree], PyTree], carry: PyTree) -> PyTree:
        count = len(self.rows.begin)
        return (
            visit(jnp.int32(0), carry) if count == 1 else loops.repeat(visit, carry, jnp.int32(count), None)
        )

    def _over_gradients(
        self, visit: Callable[..., PyTree], table: Table, own: PyTree, slopes: Array
    ) -> tuple[Table, PyTree]:
        """``entry, own = visit(entry, gradient, own)`` for each non-zero's share of the gradient."""

        def along(row: Array, carry: PyTree) -> PyTree:
            slope = loops.row(slopes, row)
            return self._each_nonzero(lambda entry, value, own: visit(entry, slope * value, own), *carry, row)

        return self._each_row(along, (table, own))

    def _score(self, table: Table, terms: Terms, timeline: PyTree) -> tuple[Table, Terms, Array]:
        def add(entry: Entry, value: Array, own: tuple[Terms, Array]) -> PyTree:
            terms, score = own
            if not self.idling.moves:
                return None, (terms, score + value * entry.params)
            entry, terms = features.catch_up(self.idling, self.theorem, entry, terms, self.played, timeline)
            return entry, (terms, score + value * entry.params)

        def along(row: Array, carry: PyTree) -> PyTree:
            table, terms, scores = carry
            table, (terms, score) = self._each_nonzero(
                add, table, (terms, jnp.zeros(table.shape, table.dtype)), row
            )
            return table, terms, loops.with_row(scores, score, row)

        return self._each_row(
            along, (table, terms, jnp.zeros((len(self.rows.begin), *table.shape), table.dtype))
        )

    def _gather_gradients(self, table: Table, slopes: Array) -> Table:
        def add(entry: Entry, grads: Array, _: None) -> tuple[Entry, None]:
            return entry._replace(pending=entry.pending + grads), None  # type: ignore[operator]

        return self._over_gradients(add, table, None, slopes)[0]

    def _squared_norm(self, table: Table, slopes: Array) -> Array:
        def add(entry: Entry, grads: Array, total: Array) -> tuple[None, Array]:
            return None, total + jnp.sum(grads * (entry.pending if self._merges else grads))

        return jnp.abs(self._over_gradients(add, table, jnp.zeros((), table.dtype), slopes)[1])

    def _step(
        self, stepper: features.Stepper, table: Table, terms: Terms, slopes: Array
    ) -> tuple[Table, Terms, Array]:
        def step(entry: Entry, grads: Array, own: tuple[Terms, Array]) -> PyTree:
            caught_up, terms = entry, own[0]
            if not self.idling.moves:
                caught_up, terms = features.catch_up(self.idling, None, entry, terms, self.played, None)
            grads = scoring.limited(self.idling.rule, self.problem, entry.pending if self._merges else grads)
            stepped = stepper.step(caught_up, grads, terms)
            if self._merges:  # only a feature's first occurrence takes the step
                stepped = trees.select(entry.played > self.played, (entry, own[0]), stepped)
            return stepped[0], (stepped[1], own[1] + jnp.sum(0 * stepped[0].params))

        table, (terms, probe) = self._over_gradients(step, table, (terms, jnp.zeros((), table.dtype)), slopes)
        return table, terms, probe
