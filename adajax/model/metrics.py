"""Log loss, AUC, error rate and calibration of a stream of logits, in constant memory."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

# A logit's bin is its float32 pattern cut to 10 bits of fraction. Bins of one relative width tell apart
# the timid logits of a small learning rate as well as the huge ones of separable data.
_CUT_BITS = 23 - 10
_LEAST, _MOST = np.array([2.0**-32, 2.0**32], np.float32).view(np.int32) >> _CUT_BITS
_ZERO_BIN = int(_MOST - _LEAST) + 1
_BINS = 2 * _ZERO_BIN + 1
_GROUPS = 20
_LEAST_GROUP_ROWS = 50


class Group(NamedTuple):
    """Rows with similar predictions: their mean probability, the share that were positive, their number."""

    predicted: float
    observed: float
    rows: int


@dataclasses.dataclass(frozen=True)
class Metrics:
    """How well probabilities matched the labels.

    Attributes:
        rows, positives: How many rows were scored, and how many were of the positive class.
        log_loss: The mean, in nats.
        error_rate: The share of wrong guesses, guessing positive above a probability of 1/2.
        auc: The area under the ROC curve, from a histogram; NaN if only one class occurred.
        auc_error: The exact AUC is within this of `auc`.
        calibration: Up to 20 groups of about equally many rows, by rising probability.
    """

    rows: int
    positives: int
    log_loss: float
    error_rate: float
    auc: float
    auc_error: float
    calibration: tuple[Group, ...]

    @property
    def baseline_log_loss(self) -> float:
        """The log loss of the best constant probability, which a useful model beats."""
        counts = (self.positives, self.rows - self.positives)
        return sum(count * math.log(self.rows / count) for count in counts if count) / self.rows

    def plot(self, ax: Any = None) -> Any:
        """Draw the calibration, and return the matplotlib axes."""
        from adajax.report.calibration import plot_calibration

        return plot_calibration({"predictions": self}, ax)

    def to_dict(self) -> dict[str, Any]:
        """As values that strict JSON can hold."""
        return {name: None if value != value else value for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Metrics":
        """The inverse of `to_dict`."""
        rows, positives = int(fields["rows"]), int(fields["positives"])
        if not 0 <= positives <= rows or not 0 < rows < 2**63:
            raise ValueError(f"{positives} positives among {rows} rows")
        names = ("log_loss", "error_rate", "auc", "auc_error")
        scores = {name: math.nan if fields[name] is None else float(fields[name]) for name in names}
        groups = tuple(Group(float(p), float(o), int(n)) for p, o, n in fields["calibration"])
        return cls(rows, positives, calibration=groups, **scores)

    def __repr__(self) -> str:
        from adajax.model.display import describe_metrics

        return describe_metrics({"": self})


class Tally:
    """The sum of the losses, and a histogram of the logits for each class."""

    def __init__(self) -> None:
        self._loss = np.zeros(1)
        self._counts = np.zeros((_BINS, 2), np.int64)

    def add(self, logits: np.ndarray, signs: np.ndarray) -> None:
        """Count finite logits against labels of -1 and +1."""
        margins = logits * signs
        losses = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)
        self._loss += losses.sum(dtype=np.float64)
        np.add.at(self._counts.reshape(-1), 2 * _bins(logits) + (signs > 0), 1)

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"loss": self._loss, "counts": self._counts}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        for name, array in self.snapshot().items():
            array[...] = snapshot[name].reshape(array.shape)

    def metrics(self) -> Metrics:
        negatives, positives = self._counts.T
        rows = int(self._counts.sum())
        errors = int(positives[: _ZERO_BIN + 1].sum() + negatives[_ZERO_BIN + 1 :].sum())
        auc, auc_error = _auc(negatives.astype(float), positives.astype(float))
        log_loss, groups = float(self._loss[0]) / rows, _groups(negatives + positives, positives)
        return Metrics(rows, int(positives.sum()), log_loss, errors / rows, auc, auc_error, groups)


def probabilities(logits: np.ndarray) -> np.ndarray:
    from scipy.special import expit

    return expit(logits)


def _bins(logits: np.ndarray) -> np.ndarray:
    sizes = np.clip(np.abs(logits), 2.0**-32, 2.0**32).astype(np.float32, copy=False)
    steps = (sizes.view(np.int32) >> _CUT_BITS) - (_LEAST - 1)
    return _ZERO_BIN + np.sign(logits).astype(np.int32) * steps


def _bin_centres() -> np.ndarray:
    patterns = (np.arange(_LEAST, _MOST + 1, dtype=np.int32) << _CUT_BITS) + (1 << (_CUT_BITS - 1))
    sizes = patterns.view(np.float32).astype(float)
    return np.concatenate([-sizes[::-1], [0.0], sizes])


def _auc(negatives: np.ndarray, positives: np.ndarray) -> tuple[float, float]:
    """A pair within one bin counts a half, which is off by at most a half, and exact at a logit of 0."""
    if not (pairs := negatives.sum() * positives.sum()):
        return math.nan, math.nan
    halves = positives * negatives / 2
    wins = (positives * np.cumsum(negatives) - halves).sum()
    return float(wins / pairs), float(np.delete(halves, _ZERO_BIN).sum() / pairs)


def _groups(counts: np.ndarray, positives: np.ndarray) -> tuple[Group, ...]:
    total = counts.sum()
    wanted = np.clip(total // _LEAST_GROUP_ROWS, 2, _GROUPS)
    group = (np.cumsum(counts) - counts) * wanted // total
    predicted = counts * probabilities(_bin_centres())
    sums = (np.bincount(group, column).tolist() for column in (predicted, positives, counts))
    return tuple(Group(p / n, o / n, int(n)) for p, o, n in zip(*sums, strict=True) if n)
