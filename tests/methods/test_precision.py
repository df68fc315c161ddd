import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import adajax
from tests.reference import FIRST_ORDER, NORMALISING, make, play, trajectory

pytestmark = pytest.mark.optimised

# Dual averaging can undo t rounds in one, by sqrt(t).
LARGEST_STEP = {
    "adagrad_rda": 1 + 99**0.5,
    "adam": 7.28,
    "adamax": 1.01,
    "amsgrad": 31.7,
    "rmsprop": 3.17,
    "adadelta": 1e19,
}


def test_bfloat16_sum_does_not_stick():
    steps = play(adajax.adagrad(1.0), jnp.zeros((), jnp.bfloat16), jnp.ones(1024, jnp.bfloat16))[0]
    assert steps.dtype == jnp.bfloat16
    assert steps[-1] == -0.03125


@pytest.mark.parametrize(
    ("name", "expected"), [("adagrad", 2**-12.5), ("adagrad_norm", 2**-12.5), ("adagrad_rda", 2**12.5)]
)
def test_float32_sums_do_not_stick(name, expected):
    optimizer, zero = make(name), jnp.zeros(())

    def advance(_, carry):
        return optimizer.update(jnp.ones(()), carry[1], zero)

    step = jax.jit(lambda: jax.lax.fori_loop(0, 2**25, advance, (zero, optimizer.init(zero)))[0])()
    assert step == pytest.approx(-expected, rel=1e-4)


def test_float16_adam():
    steps = play(
        adajax.adam(1.0, eps=1e-4), jnp.zeros(3, jnp.float16), jnp.array([[0, 1e-3, 300]], jnp.float16)
    )[0]
    np.testing.assert_allclose(steps[0], [0, -0.909, -1], atol=1e-3)


def test_bfloat16_decays_are_refused_with_the_remedy():
    w = jnp.ones(2, jnp.bfloat16)
    with pytest.raises(ValueError, match=r"hyperparam_dtype=jnp\.float32"):
        play(optax.inject_hyperparams(adajax.adam)(1.0), w, w[None])
    remedied = optax.inject_hyperparams(adajax.adam, hyperparam_dtype=jnp.float32)(1.0)
    np.testing.assert_array_equal(play(remedied, w, w[None])[0], -1)


def test_narrow_gradients_still_reach_exact_zeros():
    optimizer = adajax.ogd(1.0, regularizer=adajax.L1(2.0))
    assert play(optimizer, jnp.array(0.7), jnp.ones(1, jnp.bfloat16))[1] == 0


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_gradients_from_tiny_to_huge_give_the_formula(name):
    scales = np.logspace(-15, 15, 11)
    gradients = np.array([1.0, 0.5, -0.25])[:, None] * scales
    steps = jax.vmap(lambda g: play(make(name), jnp.zeros(()), g)[0], 1, 1)(gradients)
    for column, found in zip(gradients.T, steps.T, strict=True):
        expected = np.diff(trajectory(name, 1.0, [0.0], lambda t, _, g=column: g[t : t + 1], 3).x[:, 0])
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("name", NORMALISING)
def test_any_finite_gradient_gives_a_bounded_step(name):
    generator = np.random.default_rng(0)
    drift = 10.0 ** generator.uniform(-38, 37.5, 200) * generator.uniform(-3, 3, (100, 200))
    jumps = 10.0 ** generator.uniform(-44, 38.5, (100, 200)) * generator.choice([-1, 0, 1], (100, 200))
    optimizer = make(name) if name == "adadelta" else make(name, eps=0)
    steps = play(optimizer, jnp.zeros(400), jnp.asarray(np.c_[drift, jumps], jnp.float32))[0]
    assert np.abs(steps).max() <= LARGEST_STEP.get(name, 1.0) * (1 + 1e-6)


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_non_finite_gradients_are_not_hidden(name):
    gradients = jnp.array([[jnp.nan], [jnp.inf]])
    steps = jax.vmap(lambda g: play(make(name), jnp.zeros(()), g)[0])(gradients)
    assert not jnp.isfinite(steps).any()
