"""Predicted probabilities against what happened."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from adajax.model.metrics import Metrics
from adajax.report.plots import _COLOURS, _MARKERS


def plot_calibration(named: Mapping[str, Metrics], ax: Any = None) -> Any:
    """Each group's share of positives against its mean prediction, with a 95% interval."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 4.5), layout="constrained")[1]
    for (name, metrics), colour, marker in zip(named.items(), _COLOURS, _MARKERS, strict=False):
        predicted, observed, rows = np.array(metrics.calibration).T
        ax.plot(predicted, observed, color=colour, marker=marker, markersize=4, label=name)
        ax.fill_between(predicted, *_wilson_interval(observed, rows), color=colour, alpha=0.15, linewidth=0)
    ax.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1, label="perfect")
    ax.set(xlabel="predicted probability", ylabel="observed share of positives")
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def _wilson_interval(share: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unlike the standard error, it does not vanish in a group without positives."""
    prior = 1.96**2 / rows
    centre, radius = share + prior / 2, np.sqrt(prior * share * (1 - share) + prior**2 / 4)
    return (centre - radius) / (1 + prior), (centre + radius) / (1 + prior)
