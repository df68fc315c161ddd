"""The classes of a table's label."""

import collections
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from adajax.data import values
from adajax.data.encoding import reading_column
from adajax.data.kinds import are_numbers, infer_kind, present_values
from adajax.data.parts import Batch, Table

_MOST_TEXT_CLASSES = 1000
_NO_CLASS = ("", "nan", "n/a", "#n/a", "null", "?")


def infer_classes(
    table: Table, head: Batch, names: list[str], position: int, given: Sequence[str | float] | None
) -> tuple[str | float, ...]:
    with reading_column(head, names[position]):
        first = present_values(head.columns[position])
    is_numeric = are_numbers(first) or len(first) == 0
    if given is not None and is_numeric:
        return numeric_classes(given)
    if given:
        return tuple(values.class_names(pa.array([str(name) for name in given])).to_pylist())
    if is_numeric:
        return _two_values(table, head, names, position)
    if infer_kind(head.columns[position]) == "text" and 2 * len(first.unique()) > len(first):
        raise _not_a_label(table, names[position], "holds sentences")
    return _text_classes(table, names, position)


def numeric_classes(given: Sequence[str | float]) -> tuple[float, ...]:
    try:
        return tuple(sorted({float(value) for value in given}))
    except ValueError:
        raise ValueError(f"classes must be numbers, as the labels are, not {list(given)}") from None


def _text_classes(table: Table, names: list[str], position: int) -> tuple[str, ...]:
    """Read the whole column, since a file may be sorted by it."""
    counts: collections.Counter[str] = collections.Counter()
    for part in table.parts({position: False}, len(names)):
        counts.update(values.class_names(part.read().columns[position]).to_pylist())
        if len(counts) > _MOST_TEXT_CLASSES:
            raise _not_a_label(table, names[position], f"has over {_MOST_TEXT_CLASSES} text values")
    classes = sorted(counts.keys() - _NO_CLASS)
    repeated = [name for name in classes if counts[name] > 1]
    # Beside two real classes, a label seen once is a slip or a footer. Reading it then gives its line.
    return tuple(repeated if len(repeated) == 2 and counts.total() >= 20 else classes)


def _not_a_label(table: Table, name: str, cause: str) -> ValueError:
    return ValueError(
        f"{table.name}: column {name!r} {cause}; name the label with label=, or list its classes="
    )


def _two_values(table: Table, head: Batch, names: list[str], position: int) -> tuple[float, ...]:
    """A numeric label's values, if it has just two. The head decides unless it looks sorted."""

    def labels(batch: Batch) -> np.ndarray:
        with reading_column(batch, names[position]):
            return values.labels(batch.columns[position], (), table.decimal)

    y = labels(head)
    seen = np.unique(y)
    parts = table.parts({position: True}, len(names)) if np.count_nonzero(np.diff(y)) < 10 else iter(())
    while len(seen) <= 2 and (part := next(parts, None)):
        seen = np.union1d(seen, labels(part.read()))
    return tuple(seen.tolist()) if len(seen) == 2 else ()
