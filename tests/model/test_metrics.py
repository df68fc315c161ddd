import math

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from adajax.model.metrics import Tally


def measure(logits, positive, chunks=1):
    tally = Tally()
    for rows in np.array_split(np.arange(len(logits)), chunks):
        tally.add(np.float32(logits)[rows], np.where(positive, 1, -1).astype(np.float32)[rows])
    return tally.metrics()


def draw(rows, centre=0.0):
    rng = np.random.default_rng(0)
    logits = (centre + rng.normal(size=rows)).astype(np.float32).astype(float)
    return logits, rng.logistic(size=rows) < logits


@pytest.mark.parametrize("centre", [0.0, -5.0])
def test_metrics_match_scikit_learn(centre):
    logits, y = draw(50_000, centre)
    metrics = measure(logits, y, chunks=7)
    assert (metrics.rows, metrics.positives) == (len(y), y.sum())
    assert metrics.log_loss == pytest.approx(log_loss(y, expit(logits)), rel=1e-6)
    assert metrics.baseline_log_loss == pytest.approx(log_loss(y, np.full(len(y), y.mean())), rel=1e-12)
    assert metrics.error_rate == np.mean((logits > 0) != y)
    assert metrics.auc == pytest.approx(roc_auc_score(y, logits), abs=2e-5)
    assert metrics.auc_error < 5e-4


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_auc_holds_for_logits_of_any_size(factor):
    logits, y = draw(5000)
    assert measure(factor * logits, y).auc == pytest.approx(roc_auc_score(y, logits), abs=2e-5)


def test_auc_error_covers_logits_that_share_a_bin():
    logits, y = np.array([1.0, 1.0001, 3.0, -2.0]), np.array([False, True, True, False])
    metrics = measure(logits, y)
    assert (metrics.auc, metrics.auc_error, roc_auc_score(y, logits)) == (7 / 8, 1 / 8, 1)


def test_a_logit_of_zero_is_an_exact_tie_and_a_negative_guess():
    metrics = measure(np.array([0.0, -0.0, 0.0, 1e-20]), [True, False, False, True])
    assert (metrics.auc, metrics.auc_error, metrics.error_rate) == (0.75, 0, 0.25)


def test_extreme_logits_are_not_clipped_in_the_loss():
    assert measure(np.array([-1e30, 1e30]), [True, True]).log_loss == pytest.approx(5e29)


def test_one_class_has_no_auc():
    metrics = measure(np.array([0.5, -1.0]), [True, True])
    assert math.isnan(metrics.auc) and metrics.baseline_log_loss == 0
    assert "nan" not in repr(metrics)


def test_calibration_groups_are_quantiles_of_the_predictions():
    logits, y = draw(20_000, -1.0)
    predicted, observed, rows = np.array(measure(logits, y).calibration).T
    groups = np.split(np.argsort(logits), np.cumsum(rows[:-1]).astype(int))
    np.testing.assert_allclose(rows, np.full(20, 1000), atol=30)
    np.testing.assert_allclose(predicted, [expit(logits[group]).mean() for group in groups], atol=2e-5)
    np.testing.assert_array_equal(observed, [y[group].mean() for group in groups])
