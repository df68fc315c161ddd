"""Results as matplotlib plots."""

import itertools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from matplotlib.lines import Line2D

from adajax.harness.result import Result
from adajax.report import tables

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>P"
_MOST_CURVES = 8


def plot_result(result: Result, ax: Any = None) -> Any:
    shape = result.failed_round.shape[: len(result.axes)]
    if not result.axes:
        return plot_curves({tables.name_point(result.hyperparameters) or _quantity(result): result}, ax)
    if np.prod(shape) > _MOST_CURVES:
        return plot_result(result.select_best(), ax)
    curves = {}
    for index in np.ndindex(shape):
        point = {name: axis[i] for (name, axis), i in zip(result.hyperparameters.items(), index, strict=True)}
        curves[tables.name_point(point)] = result.at(index)
    return plot_curves(curves, ax)


def plot_curves(results: Mapping[str, Result], ax: Any = None) -> Any:
    """Each result's mean over seeds, in a band of one standard deviation, and its bound dashed."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 4.5), layout="constrained")[1]
    handles, labels, drawn = [], [], []
    styles = zip(itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
    for (name, result), (colour, marker) in zip(results.items(), styles, strict=False):
        mean, spread = _over_seeds(result.loss / result.rounds if result.regret is None else result.regret)
        every = max(len(mean) // 20, 1)
        handles += ax.plot(result.rounds, mean, color=colour, marker=marker, markersize=4, markevery=every)
        ax.fill_between(result.rounds, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
        if result.bound is not None:
            ax.plot(result.rounds, _over_seeds(result.bound)[0], color=colour, linestyle="--", linewidth=1)
        labels.append(str(name))
        drawn.append(mean)
        ax.set(xlabel="round", ylabel=_quantity(result), xscale="log")
    if any(result.bound is not None for result in results.values()):
        handles.append(Line2D([], [], color="grey", linestyle="--", linewidth=1))
        labels.append("bound")
    # Regret can be zero or negative, which a plain logarithmic axis would hide.
    ax.set_yscale("symlog" if any(np.any(mean <= 0) for mean in drawn) else "log")
    ax.grid(alpha=0.3)
    legend = ax.legend(handles, ["label"] * len(labels))
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)  # a name may hold $ or begin with _
    return ax


def _quantity(result: Result) -> str:
    return "mean loss a round" if result.regret is None else "regret"


def _over_seeds(values: jax.Array) -> tuple[np.ndarray, np.ndarray]:
    rows = np.asarray(values, float).reshape(-1, values.shape[-1])
    rows = np.where(np.isfinite(rows), rows, np.nan)
    return rows.mean(axis=0), rows.std(axis=0)
