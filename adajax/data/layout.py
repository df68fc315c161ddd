"""How a delimited file is laid out: separator, quoting, title lines, header and decimal mark."""

import collections
import contextlib
import csv
import dataclasses
import itertools
import re

from adajax.data.conventions import LABEL_NAMES
from adajax.data.features import HASHED_KINDS, NUMERIC_KINDS, Features, name_key
from adajax.data.options import Options
from adajax.data.records import Dialect, Record
from adajax.data.values import MISSING

# A tie goes to the earlier one, since commas also turn up inside fields.
_SEPARATORS = "\t;|,"
_HEAD_LINES = 500
_TITLE_LINES = 20
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Layout:
    dialect: Dialect
    skipped_lines: int
    header: list[str] | None
    width: int
    decimal: str


def detect_layout(path: str, head: list[str], options: Options, features: Features | None) -> Layout:
    lines = head[:_HEAD_LINES]
    separator = options.separator or _separator(lines, features)
    dialect = Dialect(separator, _is_quoted(lines, separator) if options.quoted is None else options.quoted)
    records = _sample(dialect, lines)
    if not records:
        raise ValueError(f"{path}: holds no rows")
    at = None if options.header is False else _find_header(records, _known_names(options, features))
    start = _count_titles(records) if at is None else at
    header = records[start] if at is not None or options.header else None
    rows = [record.fields for record in records[start + bool(header) :]]
    width = _width(header.fields if header else None, rows, separator)
    names = (header.fields + [""] * width)[:width] if header else None
    skipped = header.last_line if header else records[start].line - 1
    return Layout(dialect, skipped, names, width, options.decimal or _decimal_mark(rows, separator))


def _sample(dialect: Dialect, lines: list[str]) -> list[Record]:
    records: list[Record] = []
    # Reading the rows reports bad quoting, with its line.
    with contextlib.suppress(csv.Error):
        records.extend(record for record in dialect.records(lines, strict=False) if record.filled)
    return records


def _separator(lines: list[str], features: Features | None) -> str:
    scores = {separator: _regularity(lines, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= 0.5 and not _is_bare_text(lines, best, features) else "\t"


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that the separator splits as it splits most rows."""
    records = _sample(Dialect(separator, separator != "\t"), lines)
    rows = itertools.dropwhile(lambda record: record.fields[0].startswith(("#", "sep=")), records)
    widths = [len(record.fields) for record in rows]
    split = [width for width in widths if width > 1]
    if not split:
        return 0.0
    return (len(split) if separator == "\t" else split.count(_mode(split))) / len(widths)


def _is_bare_text(lines: list[str], separator: str, features: Features | None) -> bool:
    """Whether the lines are a one-column model's input alone, so that their commas are only text."""
    inputs = features.names(*NUMERIC_KINDS, *HASHED_KINDS) if features else []
    if not features or len(inputs) != 1 or inputs != features.names("text"):
        return False
    known = {name_key(str(name)) for name in (*features.names("label", "drop"), *features.classes)}
    rows = [record.fields for record in _sample(Dialect(separator, True), lines)]
    if len(rows[0]) > 1 and name_key(inputs[0]) in map(name_key, rows[0]):
        return False
    fields = [field for row in rows if len(row) > 1 for field in row]
    return 2 * sum(name_key(field) in known or _is_number(field) for field in fields) < len(rows)


def _is_quoted(lines: list[str], separator: str) -> bool:
    """Tab-separated text often has quote marks that mean nothing, so there they must prove themselves."""
    if separator != "\t":
        return True
    if not any(re.search(r'(^|\t)"', line) for line in lines):
        return False
    try:
        records = list(Dialect("\t", True).records(lines))
    except csv.Error:
        return False
    broken = [field for record in records for field in record.fields if "\n" in field]
    return not any("\t" in field for field in broken) and (not broken or len(records[0].fields) > 1)


def _known_names(options: Options, features: Features | None) -> set[str]:
    names = [*LABEL_NAMES, options.label, *(options.kinds or ()), *(options.drop or ())]
    names += [name for name, _ in features.columns] if features else []
    return {name_key(name) for name in names if isinstance(name, str) and not name.isdecimal()}


def _find_header(records: list[Record], known: set[str]) -> int | None:
    """The header's place: it names every column with values, and nothing like a row comes before it."""
    for at, record in enumerate(records[:_TITLE_LINES]):
        columns = _columns(records[at + 1 :])
        if not _is_title(record, records[at + 1 :]):
            return at if _is_header(record.fields, columns, known) else None
    return None


def _is_title(record: Record, below: list[Record]) -> bool:
    """Whether a line above a header is a title, a comment or a row of group names."""
    if not below or any(map(_is_number, record.fields)):
        return False
    usual = _mode([len(row.filled) for row in below])
    return len(record.filled) < max(usual - 1, min(usual, 2)) or record.fields[0].startswith(("# ", "sep="))


def _count_titles(records: list[Record]) -> int:
    """The lines above rows that have no header. A lone cell is a row if it could be a label."""
    labels = {record.fields[0].lower() for record in records if len(record.filled) > 1}
    for at, record in enumerate(records[:_TITLE_LINES]):
        first = record.fields[0].lower()
        is_lone = record.filled == record.fields[:1] and not _is_number(first) and first not in labels
        if not (first.startswith(("# ", "sep=")) or (is_lone and 2 * len(labels) <= len(records) and labels)):
            return at
    return 0


def _is_header(fields: list[str], columns: list[list[str]], known: set[str]) -> bool:
    if len(fields) > 2 and fields == [str(position) for position in range(len(fields))]:
        return True
    pairs = [(field, column) for field, column in zip(fields, columns, strict=False) if field and column]
    numeric = [field for field, column in pairs if 2 * sum(map(_is_number, column)) > len(column)]
    named = sum(not _is_number(field) and field.lower() not in MISSING for field in numeric)
    repeats = [field for field, column in pairs if field.lower() in map(str.lower, column)]
    if any(name_key(field) in known and field not in repeats and len(field) > 1 for field in fields):
        return True
    if numeric:
        return 2 * named >= len(numeric) + (len(numeric) == 2)
    if not columns:
        return False
    return not repeats and any(2 * len(set(column)) <= len(column) for _, column in pairs)


def _columns(records: list[Record]) -> list[list[str]]:
    columns = itertools.zip_longest(*(record.fields for record in records), fillvalue="")
    return [[field for field in column if field.lower() not in MISSING] for column in columns]


def _width(header: list[str] | None, rows: list[list[str]], separator: str) -> int:
    lengths = [len(row) for row in rows] or [len(header or ())]
    usual = max(lengths) if separator == "\t" else _mode(lengths)
    if header is None:
        return usual
    if any(any(row[len(header) :]) for row in rows):
        return len(header)
    return max(usual, max(position + 1 for position, name in enumerate(header) if name))


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    def is_used(mark: str) -> bool:
        # 1,234 may be a thousand, so it proves nothing.
        pattern = re.compile(rf"[-+]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}$)\d+[{mark}]\d+")
        return any(pattern.fullmatch(field) for row in rows for field in row if mark in field)

    return "," if separator != "," and is_used(",") and not is_used(".") else "."


def _is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def _mode(counts: list[int]) -> int:
    return collections.Counter(counts).most_common(1)[0][0]
