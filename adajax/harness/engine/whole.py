"""The general loop: any optimizer on any loss, a whole step at a time."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from adajax.base import trees
from adajax.base.node import PyTree, static
from adajax.harness.engine import loops, scoring
from adajax.harness.engine.plan import SOUND, Lane, Outcome, Plan, Sums
from adajax.harness.learners import Learners
from adajax.methods.bounds import Move
from adajax.methods.rules import Rule, State
from adajax.problems.problem import Draw, Problem
from adajax.problems.sources import Batch


class WholeSteps(Plan):
    one_kernel: bool = static()

    def play(
        self,
        learners: Learners,
        problem: Problem,
        draws: Draw,
        lanes: Lane,
        sums: Sums,
        first: Array,
        count: Array,
    ) -> tuple[Lane, Sums, Outcome]:
        batches = scoring.chunk_of_batches(problem, draws, first, count, self.chunk)

        @jax.jit  # traced once for its shapes and its steps
        def step(own: tuple[Lane, Sums], index: Array) -> tuple[tuple[Lane, Sums], PyTree]:
            batch = jax.tree.map(lambda rounds: loops.row(rounds, index), batches)
            return self.each(learners, functools.partial(self._round, problem, first + index))(
                own, batch, draws.noise
            )

        def body(index: Array, carry: PyTree) -> PyTree:
            own, record = step(carry[0], index)
            return own, jax.tree.map(lambda log, entry: loops.with_row(log, entry, index), carry[1], record)

        def loop(own: tuple[Lane, Sums]) -> PyTree:
            shapes = jax.eval_shape(step, own, count)[1]
            log = jax.tree.map(lambda entry: jnp.zeros((self.chunk, *entry.shape), entry.dtype), shapes)
            return loops.repeat(body, (own, log), count, self.chunk if self.traced else None)

        (lanes, sums), log = (
            loops.as_one_kernel(loop, (lanes, sums)) if self.one_kernel else loop((lanes, sums))
        )
        if scoring.is_deferred(problem):
            return lanes, sums, scoring.outcome(problem, log, batches.examples[1][..., None])
        return lanes, sums, Outcome(log[0], jnp.where(log[1], SOUND, 0))

    def _round(
        self,
        problem: Problem,
        t: Array,
        optimizer: optax.GradientTransformation,
        own: tuple[Lane, Sums],
        batch: Batch,
        noise: Array,
    ) -> tuple[tuple[Lane, Sums], PyTree]:
        lane, sums = own
        if scoring.is_deferred(problem):
            record, grads = scoring.score_and_gradient(problem, lane.params, batch)
        else:
            record, grads = jax.value_and_grad(problem.round_loss)(lane.params, batch)
            # JAX's gradient in a complex parameter is the conjugate of the direction of ascent.
            grads = jax.tree.map(jnp.conj, grads)
        if rule := Rule.behind(optimizer):
            params, state = rule.step(grads, State(t, lane.state), lane.params)
            params, state = trees.cast_like(params, lane.params), state.memory
        else:
            extras = _extra_arguments(problem, lane.params, grads, batch, noise, t)
            updates, state = optax.with_extra_args_support(optimizer).update(
                grads, lane.state, lane.params, **extras
            )
            params, state = optax.apply_updates(lane.params, updates), trees.cast_like(state, lane.state)
        before, marks, terms, violation = trees.widen(lane.params), lane.marks, sums.terms, lane.violation
        if theorem := self.theorem(optimizer, problem):
            clock, timing = theorem.rule.clock(t + 1), theorem.timing(t + 1)
            move = Move(
                before, trees.widen(params), theorem.rule.limited(grads), lane.state, state, clock, timing
            )
            marks = trees.cast_like(theorem.mark(marks, move), marks)
            terms = trees.add(terms, trees.cast_like(theorem.terms(move), terms))
        if self.watched and problem.domain is not None:
            violation = jnp.maximum(violation, problem.domain.violation(params))
        if not scoring.is_deferred(problem):
            record = record, trees.all_finite((record, grads, params))
        return (Lane(params, state, marks, violation), Sums(trees.add(sums.params, before), terms)), record


def _extra_arguments(
    problem: Problem, params: PyTree, grads: PyTree, batch: Batch, noise: Array, t: Array
) -> dict[str, Any]:
    """What line searches and noisy optimizers ask for. XLA drops whatever goes unused."""

    def value_fn(params: PyTree) -> Array:
        return problem.round_loss(params, batch)

    key = jax.random.fold_in(jax.random.wrap_key_data(noise), t)
    return {"value": value_fn(params), "grad": grads, "value_fn": value_fn, "key": key}
