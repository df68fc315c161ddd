"""Work kept out of the sequential loop: drawing a chunk's examples, and a linear model's losses."""

import jax
import jax.numpy as jnp
from jax import Array

from adajax.base import trees
from adajax.base.node import PyTree
from adajax.harness.engine.plan import Outcome
from adajax.methods.rules import Rule
from adajax.problems import losses
from adajax.problems.problem import Draw, Problem
from adajax.problems.sources import Batch


def chunk_of_batches(problem: Problem, draws: Draw, first: Array, count: Array, chunk: int) -> Batch:
    """Batches with leading axes (round, seed). Rounds past ``count`` repeat the last one."""
    rounds = first + jnp.minimum(jnp.arange(chunk, dtype=jnp.int32), count - 1)
    return jax.vmap(jax.vmap(problem.batch, (0, None)), (None, 0))(draws, rounds)


def is_deferred(problem: Problem) -> bool:
    """Whether a round's loss follows from one score, so that the loop need only log the score."""
    loss = problem.loss
    return isinstance(loss, losses.LinearModel) and loss.name != "softmax" and problem.source.batch_size == 1


def limited(rule: Rule, problem: Problem, grads: PyTree) -> PyTree:
    tame = isinstance(problem.loss, losses.LinearModel) and problem.loss.has_tame_gradients
    return trees.widen(grads) if tame else rule.limited(grads)


def slope(problem: Problem, scores: Array, label: Array) -> Array:
    """The loss's derivative at each score."""
    return jax.grad(lambda scores: jnp.sum(problem.loss.of_score(scores, label)))(scores)


def score_and_gradient(problem: Problem, params: Array, batch: Batch) -> tuple[Array, Array]:
    features, label = batch.examples[0].astype(params.dtype), batch.examples[1]
    score = jnp.sum(features * params)  # mapped over seeds, a matrix product compiles to a scalar loop
    return score, slope(problem, score, label) * features


def outcome(problem: Problem, scores: Array, labels: Array) -> Outcome:
    return Outcome(problem.loss.of_score(scores, labels) + 0 * scores, scores)
