"""Work kept out of the sequential loop: drawing a chunk's examples, and a linear model's losses."""

import jax
import jax.numpy as jnp
from jax import Array

from adajax.harness.engine.plan import SOUND, Outcome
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


def slope(problem: Problem, scores: Array, label: Array) -> Array:
    """The loss's derivative at each score."""
    return jax.grad(lambda scores: jnp.sum(problem.loss.of_score(scores, label)))(scores)


def score_and_gradient(problem: Problem, params: Array, batch: Batch) -> tuple[Array, Array]:
    features, label = batch.examples
    score = losses.scores(params, batch.examples)
    return score, slope(problem, score, label) * features.astype(params.dtype)


def outcome(problem: Problem, scores: Array, labels: Array) -> Outcome:
    loss = problem.loss.of_score(scores, labels)
    # The features are finite, so a NaN score means that the round before left a bad parameter.
    blame = jnp.where(jnp.isnan(scores), -1, jnp.where(jnp.isfinite(scores + loss), SOUND, 0))
    return Outcome(loss, blame)
