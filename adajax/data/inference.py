"""A table's `Features`, from its head and the caller's options."""

from typing import Any

import numpy as np
import pyarrow as pa

from adajax.data import conventions, values
from adajax.data.dates import infer_date_format
from adajax.data.encoding import reading_column
from adajax.data.features import Column, Features, name_key, table_dimension
from adajax.data.kinds import SAMPLE_ROWS, are_hex_codes, are_numbers, infer_kind, present_values
from adajax.data.options import Options
from adajax.data.parts import BadValue, Batch, Table

MOST_TEXT_CLASSES = 1000


def infer_table(table: Table, options: Options) -> Features:
    if options.dimension is not None:
        raise ValueError(f"{table.name}: dimension= is for LIBSVM files; a table's is set by bits=")
    head = table.head()
    _refuse_totals(head)
    names = _column_names(table, head)
    chosen = _chosen_kinds(table, names, options)
    kinds = _unnamed_kinds(table, head, names) | conventions.conventional_kinds(names) | chosen
    columns = tuple(Column(name, kinds.get(name) or _kind(head, at, name)) for at, name in enumerate(names))
    dimension = table_dimension(columns, options.bits)
    if not dimension:
        raise ValueError(f"{table.name}: has no column to make features from; check separator= and drop=")
    label = next((at for at, column in enumerate(columns) if column.kind == "label"), None)
    classes = () if label is None else _classes(table, head, label, names, options)
    date_format = options.date_format or _date_format(head, columns)
    return Features("table", dimension, columns, classes, int(options.bits), date_format=date_format)


def _refuse_totals(head: Batch) -> None:
    if pa.types.is_string(head.columns[0].type):
        cells = values.categories(head.columns[0]).to_pylist()
        if cells[-1] in ("total", "totals", "grand total", "sum") and cells.count(cells[-1]) == 1:
            raise ValueError(f"{head.locate(len(cells) - 1)}: a row of totals is not an example; remove it")


def _column_names(table: Table, head: Batch) -> list[str]:
    if table.header is None:
        is_criteo = _is_criteo(table, head)
        return list(conventions.CRITEO_NAMES) if is_criteo else [str(at) for at in range(table.width)]
    names = [name if name_key(name) else str(at) for at, name in enumerate(table.header)]
    keys = [name_key(name) for name in names]
    if len(set(keys)) < len(keys):
        name = next(name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1)
        raise ValueError(f"{table.name}: two columns are named {name!r}; rename one, or pass header=False")
    return names


def _is_criteo(table: Table, head: Batch) -> bool:
    first, full = conventions.CRITEO_FIRST_CATEGORY, len(conventions.CRITEO_NAMES)
    if not (table.width == full or (table.has_short_rows and full - 6 <= table.width < full)):
        return False
    try:
        codes = pa.concat_arrays([present_values(head.columns[at][:200]) for at in range(first, table.width)])
        return are_hex_codes(codes) and not are_hex_codes(present_values(head.columns[first - 1]))
    except BadValue:
        return False


def _chosen_kinds(table: Table, names: list[str], options: Options) -> dict[str, str]:
    kinds = {_find(table, names, column, "kinds"): kind for column, kind in (options.kinds or {}).items()}
    kinds |= {_find(table, names, column, "drop"): "drop" for column in options.drop or ()}
    if options.label is False:
        return kinds
    label = (
        _default_label(table, names) if options.label is None else _find(table, names, options.label, "label")
    )
    return kinds | {label: "label"}


def _unnamed_kinds(table: Table, head: Batch, names: list[str]) -> dict[str, str]:
    """Under a header, a nameless first column numbers the rows, and an empty one is a stray separator."""
    nameless = [at for at, name in enumerate(table.header or ()) if not name]
    return {names[at]: "drop" for at in nameless if at == 0 or len(present_values(head.columns[at])) == 0}


def _default_label(table: Table, names: list[str]) -> str:
    if table.header is None:
        return names[0]
    by_key = {name_key(name): name for name in names}
    for key in conventions.LABEL_NAMES:
        if key in by_key:
            return by_key[key]
    raise ValueError(
        f"{table.name}: say which column is the label with label=; the columns are {listed(names)}"
    )


def _find(table: Table, names: list[str], column: str | int, option: str) -> str:
    """The column with this name or at this position. A command line gives positions as text."""
    for name in names:
        if isinstance(column, str) and name_key(name) == name_key(column):
            return name
    if str(column).removeprefix("-").isdecimal() and -len(names) <= int(column) < len(names):
        return names[int(column)]
    found = (
        f"the columns are {listed(names)}" if table.header else f"it has {len(names)} columns and no header"
    )
    raise ValueError(f"{table.name}: {option}= names column {column!r}, but {found}")


def listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def _kind(head: Batch, position: int, name: str) -> str:
    with reading_column(head, name):
        return infer_kind(head.columns[position])


def _date_format(head: Batch, columns: tuple[Column, ...]) -> str | None:
    if conventions.is_avazu([name for name, _ in columns]):
        return conventions.AVAZU_DATE_FORMAT
    dates = [
        head.columns[at] for at, column in enumerate(columns) if column.kind == "date" and at in head.columns
    ]
    return infer_date_format({text for array in dates for text in present_values(array).to_pylist()})


def _classes(table: Table, head: Batch, position: int, names: list[str], options: Options) -> tuple[Any, ...]:
    with reading_column(head, names[position]):
        first = present_values(head.columns[position])
    is_numeric = are_numbers(first) or len(first) == 0
    if options.classes is not None:
        return _given_classes(list(options.classes), is_numeric)
    if not is_numeric:
        return _text_classes(table, position, names)
    return _numeric_classes(table, head, position, names)


def _given_classes(classes: list[Any], is_numeric: bool) -> tuple[Any, ...]:
    if is_numeric:
        return tuple(sorted(float(value) for value in classes))
    return tuple(values.categories(pa.array([str(name) for name in classes], pa.string())).to_pylist())


def _text_classes(table: Table, position: int, names: list[str]) -> tuple[str, ...]:
    """Read the whole column, since a file may be sorted by it."""
    classes: set[str] = set()
    for part in table.parts({position: False}, len(names)):
        classes.update(values.categories(part.read().columns[position]).unique().to_pylist())
        if len(classes) > MOST_TEXT_CLASSES:
            cause = f"column {names[position]!r} has over {MOST_TEXT_CLASSES} text values"
            raise ValueError(f"{table.name}: {cause}; name the label with label=, or list its classes=")
    return tuple(sorted(classes - {"", "nan", "n/a", "#n/a", "null", "?"}))


def _numeric_classes(table: Table, head: Batch, position: int, names: list[str]) -> tuple[float, ...]:
    """The label's two values, if it has two. The head decides unless it looks sorted."""
    with reading_column(head, names[position]):
        y = values.labels(head.columns[position][:SAMPLE_ROWS], (), table.decimal)
    seen = np.unique(y)
    parts = table.parts({position: True}, len(names)) if np.count_nonzero(np.diff(y)) < 10 else iter(())
    while len(seen) <= 2 and (part := next(parts, None)):
        batch = part.read()
        with reading_column(batch, names[position]):
            seen = np.union1d(seen, values.labels(batch.columns[position], (), table.decimal))
    return tuple(seen.tolist()) if len(seen) == 2 else ()
