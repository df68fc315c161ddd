import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest


@jax.jit
def _played(rule, gradients, start):
    def play(carry, gradient):
        step, state = rule.update(gradient, carry[1], carry[0])
        return (optax.apply_updates(carry[0], step), state), step

    return jax.lax.scan(play, (start, rule.init(start)), gradients)[1]


@pytest.fixture
def steps():
    """Every update for a sequence of gradients. Equal shapes share a compilation."""

    def steps(optimizer, gradients, start=None):
        gradients = jnp.asarray(gradients, float)
        start = jnp.zeros_like(gradients[0]) if start is None else jnp.asarray(start, float)
        return np.asarray(_played(optimizer.update.__self__, gradients, start))

    return steps


@pytest.fixture
def gradients():
    """Float32 gradients in a random subspace, whose singular values span a given factor."""

    def gradients(rounds, size, span=1.0, rank=None, seed=0):
        rng, rank = np.random.default_rng(seed), rank or size
        rotation = np.linalg.qr(rng.normal(size=(size, size)))[0][:rank]
        rows = (rng.normal(size=(rounds, rank)) * np.geomspace(1, 1 / span, rank)) @ rotation
        return rows.astype(np.float32).astype(float)

    return gradients


@pytest.fixture(scope="module")
def quick_compilation():
    """For tests that compile much and compute little, and whose subject is not rounding."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
