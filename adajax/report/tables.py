"""Results as plain-text tables."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from adajax.base.status import Status
from adajax.harness.comparing import Comparison
from adajax.harness.result import NO_ROUND, Result

_MOST_ROWS = 40
_PER_RUN_NOTE = "certifies this run only: no theorem keeps it sublinear"


def number(value: float) -> str:
    return f"{value:,.2f}" if 10 <= abs(value) < 1e9 else f"{value:.4g}"


def setting(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def name_point(hyperparameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {setting(value)}" for name, value in hyperparameters.items())


def _over_seeds(values: np.ndarray) -> str:
    with np.errstate(all="ignore"):
        mean, spread = np.mean(values, dtype=float), np.std(values, dtype=float)
    return number(mean) + (f" +- {spread:.2g}" if values.size > 1 and spread > 1e-6 * abs(mean) else "")


def _columns(result: Result) -> dict[str, np.ndarray]:
    """Whatever has one number for each checkpoint."""
    named = {"loss": result.loss, "regret": result.regret, "gap": result.gap, "bound": result.bound}
    for path, leaf in jax.tree.leaves_with_path(result.metrics):
        if leaf.shape == result.loss.shape:
            name = jax.tree_util.keystr(path, simple=True, separator=".") or "metric"
            named[f"metrics.{name}" if name in named else name] = leaf
    return {name: np.asarray(values) for name, values in named.items() if values is not None}


def _cells(columns: dict[str, np.ndarray], index: tuple[Any, ...]) -> dict[str, str]:
    def cell(name: str, values: np.ndarray) -> str:
        return f"{np.max(values):.2g}" if name == "gap" else _over_seeds(values)

    return {name: cell(name, values[index]) for name, values in columns.items()}


def _status(codes: np.ndarray, failed_rounds: np.ndarray) -> str:
    failed = failed_rounds[failed_rounds != NO_ROUND]
    words = ", ".join(str(Status(code)) for code in np.unique(codes[codes != Status.OK])) or str(Status.OK)
    return words + (f" at round {failed.min():,}" if failed.size else "")


def _render(rows: list[dict[str, str]], omitted: int = 0) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([row.get(name, "-") for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)
    return text + (f"\n({omitted:,} more rows are not shown)" if omitted else "")


def _shown(count: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, _MOST_ROWS)).round().astype(int))


def describe_result(result: Result) -> str:
    columns, codes, failed = _columns(result), np.asarray(result.status_code), np.asarray(result.failed_round)
    if result.axes and codes.ndim == len(result.axes) + 1:
        return _describe_sweep(result, columns, codes, failed)
    shown = _shown(len(result.rounds))
    rows = [{"round": f"{result.rounds[k]:,}", **_cells(columns, (..., k))} for k in shown]
    notes = [f"status: {_status(codes, failed)}; engine: {result.engine}"]
    heading = [name_point(result.hyperparameters)] if result.chosen else []
    return "\n".join(
        [*heading, _render(rows, len(result.rounds) - len(shown)), *notes, *_notes(result, codes.size)]
    )


def _describe_sweep(
    result: Result, columns: dict[str, np.ndarray], codes: np.ndarray, failed: np.ndarray
) -> str:
    shape, rows = codes.shape[:-1], []
    for place in (shown := _shown(int(np.prod(shape)))):
        index = np.unravel_index(place, shape)
        point = {
            name: setting(axis[i])
            for (name, axis), i in zip(result.hyperparameters.items(), index, strict=True)
        }
        rows.append(
            {**point, **_cells(columns, (*index, ..., -1)), "status": _status(codes[index], failed[index])}
        )
    lines = [f"after {result.rounds[-1]:,} rounds", _render(rows, int(np.prod(shape)) - len(shown))]
    if np.any(np.all(result.is_sound, axis=-1)):
        result = result.select_best()
        lines.append(f"best: {name_point(result.hyperparameters)}")
    return "\n".join([*lines, *_notes(result, codes.shape[-1])])


def _escape(result: Result) -> list[str]:
    """Regret against a smaller domain than the learner's flatters it."""
    violation = np.max(np.asarray(result.violation), where=result.is_sound, initial=0)
    scale = max(
        (np.max(np.nan_to_num(np.abs(leaf)), initial=0) for leaf in jax.tree.leaves(result.params)), default=0
    )
    return [f"an iterate left the problem's domain by {violation:.3g}"] if violation > 1e-5 * scale else []


def _notes(result: Result, seeds: int) -> list[str]:
    return [
        *_escape(result),
        *([f"mean +- standard deviation over {seeds} seeds; the gap is their largest"] if seeds > 1 else []),
        *([f"the bound {_PER_RUN_NOTE}"] if result.bound is not None and result.bound_is_per_run else []),
        *([result.edge_note] if result.on_edge else []),
    ]


def describe_comparison(comparison: Comparison) -> str:
    finished, rows, notes = comparison.finished, [], []
    for name, tried in comparison.sweeps.items():
        row = {"method": str(name)}
        if (best := finished.get(name)) is not None:
            row |= {
                argument.replace("_", " "): setting(value) for argument, value in best.hyperparameters.items()
            }
            columns = _columns(best)
            columns = {"loss": columns["loss"], "loss/round": columns.pop("loss") / best.rounds, **columns}
            row |= _cells(columns, (..., -1))
            notes += [f"{name}: {best.edge_note}"] if best.on_edge else []
            notes += [f"{name}: {note}" for note in _escape(best)]
        shown = tried if best is None else best
        rows.append((row, _status(np.asarray(shown.status_code), np.asarray(shown.failed_round))))
    names = dict.fromkeys(name for row, _ in rows for name in row)
    table = _render([{**dict.fromkeys(names, "-"), **row, "status": status} for row, status in rows])
    if per_run := [
        str(name) for name, best in finished.items() if best.bound is not None and best.bound_is_per_run
    ]:
        notes.append(f"{', '.join(per_run)}: the bound {_PER_RUN_NOTE}")
    if (seeds := tried.failed_round.shape[-1]) > 1:
        notes.append(f"mean +- standard deviation over {seeds} seeds; the gap is their largest")
    return "\n".join([table, *notes])
