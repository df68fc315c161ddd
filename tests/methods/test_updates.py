"""The update rules, against float64 NumPy, optax and known values."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import adajax
from tests.reference import FIRST_ORDER, make, play, trajectory

GRADIENTS = np.random.default_rng(0).normal(size=(60, 5)) * [1, 10, 0.1, 1, 1]
GRADIENTS[:, 3] *= np.arange(60) % 7 == 6
START = np.array([0.5, -0.2, 0.0, 0.3, 0.9], np.float32)


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_matches_the_formula_with_a_schedule_a_box_and_an_elastic_net(name):
    parts = {"domain": adajax.Box(-0.6, 1.0), "regularizer": adajax.ElasticNet(0.05, 0.2)}
    points = play(make(name, adajax.schedules.inverse_sqrt(0.3), **parts), START, GRADIENTS)[1]
    expected = trajectory(
        name,
        lambda t: 0.3 / t**0.5,
        START,
        lambda t, _: GRADIENTS[t],
        60,
        lower=-0.6,
        upper=1,
        l1=0.05,
        l2=0.2,
    ).x[1:]
    np.testing.assert_allclose(points, expected, atol=5e-6)
    np.testing.assert_array_equal(points == 0, expected == 0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (adajax.ogd(optax.linear_schedule(1.0, 0.1, 30)), optax.sgd(optax.linear_schedule(1.0, 0.1, 30))),
        (adajax.heavy_ball(0.1, 0.8), optax.sgd(0.1, 0.8)),
        (adajax.nesterov(0.1), optax.sgd(0.1, 0.9, nesterov=True)),
        (adajax.adagrad(0.1, eps_root=0.1 + 1e-7), optax.adagrad(0.1)),
        (adajax.adam(0.1), optax.adam(0.1)),
        (adajax.adam(0.1, 0.5, 0.9, 0.1, 0.2), optax.adam(0.1, 0.5, 0.9, 0.1, 0.2)),
        (adajax.adamax(0.1, 0.8, 0.9, 0.1), optax.adamax(0.1, 0.8, 0.9, 0.1)),
        (adajax.amsgrad(0.1, bias_correction=True), optax.amsgrad(0.1)),
        (adajax.rmsprop(0.1, 0.8, 0.1), optax.rmsprop(0.1, 0.8, 0.1)),
        (adajax.adadelta(), optax.adadelta(1.0)),
        (
            adajax.scale_by_metric(adajax.metrics.Decayed(), momentum=adajax.momenta.Average()),
            optax.scale_by_adam(),
        ),
    ],
)
def test_agrees_with_optax(ours, theirs):
    updates, expected = (play(optimizer, START, GRADIENTS)[0] for optimizer in (ours, theirs))
    # optax's own bias correction is off by 1e-5 in float32.
    np.testing.assert_allclose(updates, expected, rtol=2e-5, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("optimizer", "gradients", "steps"),
    [
        (adajax.adagrad(1), [[1, 0.01, 1e-4, 0]], [[-1, -1, -1, 0]]),
        (adajax.adagrad(1, eps=1, eps_root=9), [4], [-4 / 6]),
        (adajax.adam(1), [1e-8], [-0.5]),
        (adajax.adam(1, b2=0.9999999), [1, 1], [-1, -1]),
        (adajax.adam(1, b2=1 - 1e-10), [1, 1], [-1, -1]),
        (adajax.adam(1, eps=0), [0, 0], [0, 0]),
        (adajax.adamax(1, eps=0), [0, 0], [0, 0]),
        (adajax.rmsprop(1, eps=0), [0, 0], [0, 0]),
        (adajax.adadelta(1, eps=0), [0, 0], [0, 0]),
        (adajax.adam(1), [1, 0], [-1, -0.670058]),
        (adajax.adam(1, 0, 0, 0), [1e15, 1e-15], [-1, -1]),
        (adajax.amsgrad(1, 0, 0.99), [10, 1, 1], [-10, -1, -1]),
    ],
)
def test_known_steps(optimizer, gradients, steps):
    gradients = jnp.array(gradients, float)
    np.testing.assert_allclose(play(optimizer, 0 * gradients[0], gradients)[0], steps, rtol=2e-6)


def test_dual_averaging_remembers_its_start():
    points = play(adajax.adagrad_rda(1e-5), jnp.ones(()), jnp.full(4, 1e-4))[1]
    np.testing.assert_allclose(points, 1 - 1e-5 * np.sqrt([1, 2, 3, 4]), rtol=2e-7)


def test_an_unconstrained_step_is_not_lost_beside_a_large_parameter():
    assert play(adajax.adagrad(1e-3), jnp.array(1e8), jnp.ones(1))[0] == pytest.approx(-1e-3)


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_complex_gradients_use_their_modulus(name):
    step = play(make(name), jnp.zeros((), complex), jnp.array([3 + 4j]))[0][0]
    assert complex(step / abs(step)) == pytest.approx(-0.6 - 0.8j, abs=1e-6)
    assert abs(step) == pytest.approx(
        abs(trajectory(name, 1.0, [0.0], lambda *_: np.array([5.0]), 1).x[1, 0]), rel=1e-5
    )


@pytest.mark.parametrize(
    ("name", "domain"),
    [*((name, None) for name in FIRST_ORDER), ("adagrad", adajax.L2Ball(2)), ("adam", adajax.L1Ball(2))],
)
def test_derivative_in_the_rate_survives_an_idle_coordinate(name, domain):
    def final_loss(rate):
        optimizer, w = make(name, rate, domain=domain), jnp.array([1.0, 0.0])

        def step(carry, _):
            update, state = optimizer.update(carry[0], carry[1], carry[0])
            return (carry[0] + update, state), None

        return jnp.sum(jax.lax.scan(step, (w, optimizer.init(w)), length=2)[0][0] ** 2) / 2

    ends = [trajectory(name, 0.1 + h, [1.0, 0.0], lambda _, w: w, 2).x[-1, 0] ** 2 / 2 for h in (-1e-6, 1e-6)]
    derivative = jax.jit(jax.grad(final_loss))(0.1)
    assert derivative == pytest.approx((ends[1] - ends[0]) / 2e-6, rel=2e-5)
    assert name != "adam" or derivative == pytest.approx(-1.592898, rel=2e-6)


@pytest.mark.parametrize("name", ["heavy_ball", "nesterov"])
def test_momentum_does_not_move_the_regularised_minimum(name):
    problem = adajax.problems.supervised(np.ones((400, 1)), np.full(400, 3.0), "squared")
    result = adajax.run(make(name, 0.05, regularizer=adajax.ElasticNet(1.0, 1.0)), problem, comparator=None)
    assert result.params[0] == pytest.approx(1.0, abs=1e-5)


def test_tuned_rates():
    rates = adajax.rates
    assert rates.ogd(2, 4, 25) == pytest.approx(0.1)
    assert rates.ogd_anytime(2, 4)(7) == pytest.approx(2 / (4 * 16**0.5))
    assert rates.ogd_strongly_convex(0.5)(3) == pytest.approx(0.5)
    assert rates.adagrad(2) == rates.adagrad_norm(2) == rates.adagrad_rda(2) == pytest.approx(2**0.5)
    assert rates.heavy_ball(1, 9) == pytest.approx({"learning_rate": 0.25, "momentum": 0.25})
    assert rates.nesterov(1, 9) == pytest.approx({"learning_rate": 1 / 9, "momentum": 0.5})


def two_zeros(optimizer):
    return optimizer.init(jnp.zeros(2))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: adajax.adam(1, b1=1.0), "b1"),
        (lambda: adajax.amsgrad(1, b2=-0.1), "b2"),
        (lambda: adajax.adamax(1, b2=1), "b2"),
        (lambda: adajax.rmsprop(1, decay=1.5), "decay"),
        (lambda: adajax.rmsprop(1, eps=-1), "eps must"),
        (lambda: adajax.adadelta(rho=1), "rho"),
        (lambda: adajax.nesterov(1, 1), "momentum"),
        (lambda: adajax.ogd(-0.1), "learning_rate"),
        (lambda: adajax.ogd(float("nan")), "learning_rate"),
        (lambda: adajax.ogd([0.1, 1]), "learning_rate"),
        (lambda: adajax.adagrad(1, eps=-1), "eps"),
        (lambda: adajax.schedules.inverse_sqrt(-1), "eta"),
        (lambda: adajax.ogd(1, domain=(-1, 1)), "domain"),
        (lambda: adajax.mirror_descent(1, adajax.metrics.Diagonal), "metric"),
        (lambda: adajax.adam(1).init({"w": jnp.arange(2)}), "integer"),
        (lambda: adajax.ogd(1, domain=adajax.Box(0, 1)).init(jnp.zeros(2, complex)), "real"),
        (lambda: adajax.ogd(1).update(jnp.ones(1), two_zeros(adajax.ogd(1)), jnp.zeros(2)), "shape"),
        (lambda: adajax.adam(1).update(jnp.ones(1), two_zeros(adajax.adam(1))), "shape"),
        (
            lambda: (o := adajax.ogd(1, domain=adajax.Box(0, 1))).update(jnp.ones(2), two_zeros(o)),
            "needs params",
        ),
        (lambda: (o := adajax.adagrad_rda(1)).update(jnp.ones(2), two_zeros(o)), "needs params"),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises((ValueError, TypeError), match=words):
        mistake()
