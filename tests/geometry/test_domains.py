import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from adajax import L1, Box, ElasticNet, GroupLasso, L1Ball, L2Ball, Simplex


@pytest.mark.parametrize(
    ("domain", "point", "metric", "expected"),
    [
        (L2Ball(1), [1, 1], [12, 5], [0.790953, 0.611877]),
        (L1Ball(1), [1, 1], [2, 1], [2 / 3, 1 / 3]),
        (Box(-1, 1), [2, 0], [[2, 1], [1, 2]], [1, 0.5]),
        (Box([0, -np.inf], [1, 2]), [5, -5], None, [1, -5]),
        (L2Ball(1), [3e20, 4e20], None, [0.6, 0.8]),
        (L2Ball(1e-20), [3e30, 4e30], None, [0.6e-20, 0.8e-20]),
        (L1Ball(1), [3e20, -4e20], None, [0, -1]),
        (Simplex(), [-1e10, -1e10], None, [0.5, 0.5]),
        (L2Ball(0), [1, 0], None, [0, 0]),
        (L1Ball(0), [1, 0], [1, 0], [0, 0]),
        (L2Ball(0), [0, 0], None, [0, 0]),
        # A weightless coordinate gives way first, and the others only when that is not enough.
        (L2Ball(1), [0.6, 5], [1, 0], [0.6, 0.8]),
        (L2Ball(1), [2, 5], [1, 0], [1, 0]),
        (L1Ball(1), [0.25, 5], [1, 0], [0.25, 0.75]),
        (Simplex(), [0.25, 0], [1, 0], [0.25, 0.75]),
        (Simplex(), [3, 1], [0, 0], [1, 0]),
    ],
)
def test_known_projections(domain, point, metric, expected):
    projected = domain.project(jnp.array(point, float), metric)
    np.testing.assert_allclose(projected, expected, atol=1e-6 * np.max(np.abs(expected)))


def test_half_precision_neither_overflows_nor_widens():
    projected = L2Ball(1).project(jnp.array([300, 400], jnp.float16))
    assert projected.dtype == jnp.float16
    np.testing.assert_allclose(projected, [0.6, 0.8], atol=5e-4)


@pytest.mark.parametrize("domain", [Box(-1, 1), L2Ball(1), L1Ball(1), Simplex()])
def test_nan_is_not_hidden(domain):
    assert jnp.isnan(domain.project(jnp.array([jnp.nan, 0.5]))).any()


@pytest.mark.parametrize("domain", [Box(-1, 1), L2Ball(1), L1Ball(1)])
def test_a_point_inside_is_untouched(domain):
    point = jnp.array([0.1, -0.7])
    np.testing.assert_array_equal(domain.project(point, jnp.array([3.0, 1e-3])), point)


def test_small_entries_of_a_long_simplex_keep_their_precision():
    point = np.random.default_rng(0).dirichlet(np.ones(5000) * 20)
    np.testing.assert_allclose(Simplex().project(jnp.asarray(point + 1e-4)), point, rtol=2e-6)


@pytest.mark.parametrize(
    ("domain", "vertices"),
    [
        (Box(-1, 2), list(itertools.product((-1, 2), repeat=3))),
        (L1Ball(2), np.r_[2 * np.eye(3), -2 * np.eye(3)]),
        (Simplex(), np.eye(3)),
    ],
)
def test_extents_match_the_vertices(domain, vertices):
    vertices, gradient = np.array(vertices, float), jnp.array([0.5, -2.0, 1.0])
    assert domain.linear_minimiser(gradient) @ gradient == min(vertices @ gradient)
    for order in (1, 2, np.inf):
        assert domain.reach(gradient, order) == pytest.approx(np.linalg.norm(vertices, order, axis=1).max())
        distances = np.linalg.norm(vertices[:, None] - vertices, order, axis=2)
        assert domain.diameter(gradient, order) == pytest.approx(distances.max())


def test_covering():
    like = jnp.zeros(4)
    nested = [Simplex(), L1Ball(1), L2Ball(1), Box(-1, 1), L2Ball(2), L1Ball(4), Box(-np.inf, np.inf)]
    for (i, inner), (j, outer) in itertools.product(enumerate(nested), repeat=2):
        assert bool(outer.covers(inner, like)) == (j >= i), (inner, outer)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Box(1, -1), "lower <= upper"),
        (lambda: Box(np.array([0, 2.0]), 1), "lower <= upper"),
        (lambda: Box(np.nan, 1), "lower <= upper"),
        (lambda: Box(np.zeros(3), 1).project(jnp.ones(2)), "shape of params"),
        (lambda: L2Ball(-1), "radius"),
        (lambda: L1Ball(np.nan), "radius"),
        (lambda: L1(-1), "strength"),
        (lambda: GroupLasso(-1), "strength"),
        (lambda: ElasticNet(1, -1), "l2"),
        (lambda: L2Ball(1).project(jnp.ones(2), jnp.array([1.0, -1.0])), "positive definite"),
        (lambda: Box(0, 1).project(jnp.ones(2), jnp.array([[1.0, 2.0], [2.0, 1.0]])), "positive definite"),
        (lambda: L2Ball(1).project(jnp.ones(2), jnp.ones(3)), "metric"),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()


def test_a_ball_spans_a_tree_of_mixed_dtypes():
    tree = {"a": jnp.array([3.0], jnp.bfloat16), "b": (jnp.array(4.0), None)}
    projected = jax.jit(L2Ball(2.5).project)(tree)
    assert projected["a"].dtype == jnp.bfloat16
    assert (projected["a"][0], projected["b"][0]) == pytest.approx((1.5, 2.0))
