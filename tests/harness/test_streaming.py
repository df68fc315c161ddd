import numpy as np
import optax
import pytest
import scipy.sparse

import adajax
from adajax.harness.streaming import StreamLearner

GENERATOR = np.random.default_rng(0)
LENGTHS = GENERATOR.integers(0, 6, 5000)
# Unsorted, and with many a column twice in a row.
X = scipy.sparse.csr_matrix(
    (
        GENERATOR.normal(size=LENGTHS.sum()).astype(np.float32),
        GENERATOR.integers(0, 12, LENGTHS.sum()),
        np.r_[0, LENGTHS.cumsum()],
    ),
    shape=(5000, 12),
)
Y = np.where(X @ GENERATOR.normal(size=12) + 0.5 > GENERATOR.logistic(size=5000), 1.0, -1.0)


@pytest.mark.parametrize(
    ("optimizer", "engine"),
    [
        (adajax.ftrl(0.2, l1=0.5), "sparse"),
        (adajax.adagrad_norm(1.0, regularizer=adajax.L1(1e-3)), "sparse"),
        (optax.adam(0.01), "dense"),
    ],
)
def test_chunks_give_the_results_of_one_dense_run(optimizer, engine):
    expected = adajax.run(
        optimizer, adajax.problems.supervised(X.toarray(), Y, intercept=True), comparator=None
    )
    first, second = StreamLearner(optimizer, 12), StreamLearner(optimizer, 12)
    scores = first.learn(X[:4500], Y[:4500])
    second.restore(first.snapshot())
    scores = np.r_[scores, second.learn(X[4500:], Y[4500:])]
    assert (second.engine, second.rounds) == (engine, 5000)
    assert np.logaddexp(0, -Y * scores).sum() == pytest.approx(float(expected.loss[-1]), rel=1e-5)
    np.testing.assert_allclose(second.weights(), expected.params, atol=1e-4)


def test_an_index_past_the_dimension_is_an_error():
    rows = scipy.sparse.csr_matrix((np.ones(1), [12], [0, 1]), shape=(1, 12))
    with pytest.raises(ValueError, match="outside 0 to 11"):
        StreamLearner(adajax.ftrl(0.2, l1=0.5), 12).learn(rows, np.ones(1))


def test_what_cannot_fit_is_refused_with_its_size():
    def empty(shape):
        return adajax.problems.supervised(
            scipy.sparse.csr_array(shape, dtype=np.float32), np.arange(shape[0]), "softmax"
        )

    for too_large in (
        lambda: StreamLearner(adajax.ftrl(0.1), 2**40),
        lambda: empty((1000, 2**30)),
        lambda: adajax.sweep(adajax.ftrl, empty((2, 2**20)), grid={"learning_rate": np.ones(100_000)}),
    ):
        with pytest.raises(MemoryError, match=r"need about [\d,.]+ GB"):
            too_large()
