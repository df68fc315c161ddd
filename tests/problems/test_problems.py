import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special

import adajax
from adajax.problems import Problem, linear, sparse_hinge, sparse_quadratic, supervised

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(23, 4)) * (GENERATOR.random((23, 4)) < 0.6)
LABELS = GENERATOR.integers(0, 3, 23)


def examples(problem, seed=0):
    rounds = jnp.arange(problem.rounds, dtype=jnp.int32)
    return jax.jit(lambda problem: jax.vmap(problem.batch, (None, 0))(problem.draw(seed), rounds))(problem)


def loss_and_slope(loss, scores, labels):
    sign = np.where(labels == 2, 1, -1)
    if loss == "logistic":
        return np.logaddexp(0, -sign * scores), -sign * scipy.special.expit(-sign * scores)
    if loss == "hinge":
        return np.maximum(1 - sign * scores, 0), -sign * (sign * scores < 1)
    if loss == "squared":
        return (scores - labels) ** 2 / 2, scores - labels
    chosen = np.eye(3)[labels]
    return -np.sum(chosen * scipy.special.log_softmax(scores, 1), 1), scipy.special.softmax(
        scores, 1
    ) - chosen


@pytest.mark.parametrize(
    ("container", "batch_size"), [(np.asarray, 1), (scipy.sparse.csr_array, 1), (scipy.sparse.coo_matrix, 5)]
)
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared", "softmax"])
def test_supervised_matches_numpy(loss, container, batch_size):
    y = np.where(LABELS == 2, 4.0, 2.0) if loss in ("logistic", "hinge") else LABELS
    problem = supervised(container(X), y, loss, intercept=True, epochs=2, batch_size=batch_size)
    result = adajax.run(adajax.ogd(0.3), problem, comparator=None, checkpoints=1)
    features, w, total = np.c_[X, np.ones(23)], np.zeros((5, 3) if loss == "softmax" else 5), 0
    for first in 2 * list(range(0, 23, batch_size)):
        rows = features[first : first + batch_size]
        values, slopes = loss_and_slope(loss, rows @ w, LABELS[first : first + batch_size])
        total, w = total + values.mean(), w - 0.3 * rows.T @ slopes / len(rows)
    assert result.loss[-1] == pytest.approx(total, rel=1e-5)
    np.testing.assert_allclose(result.params, w, atol=1e-5)


def test_logistic_loss_is_accurate_at_every_margin():
    margins = np.linspace(-80, 80, 4001).astype(np.float32)
    found = jax.jit(adajax.problems.losses.logistic)(margins, 1.0)
    np.testing.assert_allclose(found, np.logaddexp(0, -margins.astype(float)), rtol=4e-7)


def test_the_hinge_has_no_slope_at_margin_one():
    assert jax.grad(adajax.problems.losses.hinge)(1.0, 1.0) == 0


@pytest.mark.parametrize(
    "y", [[0, 1], [-1, 1], [2.0, 4.0], [False, True], ["ham", "spam"], pd.Series(["a", "b"]), [[1], [2]]]
)
def test_the_larger_of_two_labels_is_positive(y):
    assert supervised(pd.DataFrame({"x": [1, 2]}), y).source.data[1].tolist() == [-1, 1]


def test_repeated_sparse_entries_add_up_and_the_callers_matrix_is_untouched():
    matrix = scipy.sparse.csr_array(([3.0, 4.0], [1, 1], [0, 2, 2]), shape=(2, 3))
    assert examples(supervised(matrix, [0, 1])).examples[0].tolist() == [[0, 7, 0], [0, 0, 0]]
    assert matrix.data.tolist() == [3, 4]


def test_the_start_is_the_point_nearest_the_origin():
    assert linear(X, adajax.Simplex()).init.tolist() == [0.25] * 4
    assert supervised(X, LABELS, "softmax", adajax.Box(0.5, 2)).init.tolist() == [[0.5] * 3] * 4


def test_each_epoch_and_seed_has_its_own_order():
    problem = linear(np.arange(50.0), epochs=2, shuffle=True)
    orders = np.concatenate([examples(problem, seed).examples.reshape(2, 50) for seed in (0, 1, 0)])
    assert (np.sort(orders) == np.arange(50)).all()
    assert len({tuple(order) for order in orders}) == 4


def test_a_random_start_differs_by_seed():
    problem = Problem(jnp.dot, lambda key: jax.random.normal(key, (4,)), X)
    params = adajax.sweep(
        adajax.ogd, problem, grid={"learning_rate": [0.0, 0.0]}, seeds=2, comparator=None
    ).params
    assert (params[0] == params[1]).all() and (params[0, 0] != params[0, 1]).all()


def test_sparse_hinge_follows_the_power_law_and_a_hidden_vector():
    problem = sparse_hinge(10, 40_000, alpha=1.5)
    features, labels = examples(problem, seed=1).examples
    np.testing.assert_allclose(np.mean(features != 0, axis=0), np.arange(1, 11) ** -1.5, rtol=0.1)
    np.testing.assert_allclose(np.mean(features, axis=0), 0, atol=0.015)
    assert set(np.unique(features)) == {-1, 0, 1}
    assert np.all(labels * (features @ problem.draw(1).source[1][0]) > -1e-6)


def test_sparse_quadratic_decays_at_its_exact_expectation():
    chances = np.array([0.5, 0.1, 0.02])
    problem = sparse_quadratic(3, 20, probabilities=chances)
    result = adajax.sweep(
        adajax.ogd, problem, grid={"learning_rate": [0.2]}, seeds=4000, comparator=None, checkpoints=1
    )
    np.testing.assert_allclose(result.params[0].mean(axis=0), (1 - 0.2 * chances) ** 20, rtol=0.03)


def test_the_coupled_quadratic_is_half_a_squared_product():
    problem = sparse_quadratic(5, 30, coupled=True)
    result = adajax.run(adajax.ogd(0.0), problem)
    np.testing.assert_allclose(result.regret[-1], np.sum(examples(problem).examples[0].sum(axis=1) ** 2) / 2)


def spoiled(value):
    return np.where(np.arange(23)[:, None] == 7, value, X)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: supervised(X, LABELS), "two classes but y has 3; use loss='softmax'"),
        (lambda: supervised(spoiled(np.nan), LABELS, "softmax"), "row 7"),
        (lambda: supervised(spoiled(1e39), LABELS, "softmax"), "row 7"),
        (lambda: supervised(scipy.sparse.csr_array(spoiled(np.inf)), LABELS, "softmax"), "row 7"),
        (lambda: supervised(X, spoiled(np.nan)[:, 0], "squared"), "y has nan in row 7"),
        (lambda: supervised(X[:3], [0, np.nan, 1]), "y has nan in row 1"),
        (lambda: supervised(X[:3], ["a", None, "b"]), "row 1"),
        (lambda: supervised(X, LABELS[:5]), "same length"),
        (lambda: supervised(X[:, 0], LABELS), r"\(rows, features\)"),
        (lambda: supervised([["a"]], [1]), "array of numbers"),
        (lambda: supervised(X, LABELS, "huber"), "loss must be one of"),
        (lambda: supervised(X, LABELS, "softmax", init=np.zeros(4)), "init has shape"),
        (lambda: supervised(X[:0], []), "no rounds"),
        (lambda: supervised(scipy.sparse.csr_array(([1.0], [5], [0, 1]), shape=(1, 3)), [1]), "indices"),
        (lambda: linear(spoiled(np.inf)), "row 7"),
        (lambda: linear(X, rounds=24), "lasts 23 rounds"),
        (lambda: linear(X, batch_size=0), "batch_size"),
        (lambda: sparse_hinge(10, 0), "rounds"),
        (lambda: sparse_hinge(10, 2**31), "at most"),
        (lambda: sparse_hinge(10**12, 10), "need about"),
        (lambda: sparse_quadratic(2, 10, probabilities=[0.5, 2]), "probabilities"),
        (lambda: Problem(jnp.dot, jnp.zeros(4)), "exactly one of"),
        (lambda: Problem(jnp.dot, jnp.zeros(4), sample=lambda key, t: X[0]), "rounds"),
        (lambda: Problem(jnp.dot, jnp.zeros(4), (X, X[:3])), "same length"),
        (lambda: Problem(jnp.dot, jnp.zeros(4), np.array([2**40])), "too large"),
        (lambda: Problem(jnp.dot, np.zeros(4, int), X), "integer"),
        (
            lambda: adajax.run(adajax.ogd(1), Problem(jnp.multiply, jnp.zeros(4), X), comparator=None),
            "one number",
        ),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises((ValueError, TypeError, MemoryError), match=words):
        mistake()
