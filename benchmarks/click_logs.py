"""Seeded click logs shaped like Criteo's, as tab-separated text and in Vowpal Wabbit's format.

A row is a 0/1 label, 13 heavy-tailed counts and 26 categories of 8 hex digits, many of them empty. The label
follows a logistic model of the categories and the counts, with about 22% clicks. The same seed gives the same
rows in both formats, and a shorter file is the start of a longer one.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

COUNTS, CATEGORIES = 13, 26
_BATCH_ROWS = 100_000
_VOCABULARIES = np.geomspace(4, 2_000_000, CATEGORIES).astype(np.int64)
_EMPTY_SHARES = np.resize([0.0, 0.03, 0.0, 0.45, 0.0, 0.2, 0.0, 0.03, 0.75, 0.0], COUNTS + CATEGORIES)
_INTERCEPT = -1.6

Batch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def write_criteo(path: str | Path, rows: int, *, seed: int = 0) -> None:
    """Write `rows` rows as Criteo does: tab-separated, with no header. A `.gz` name compresses them."""
    with pa.output_stream(path) as file:
        for clicks, counts, codes, empty in _batches(rows, seed):
            fields = [_text(clicks), *_fields(counts, codes, empty)]
            _write_lines(file, pc.binary_join_element_wise(*fields, "\t", null_handling="replace"))


def write_vw(path: str | Path, rows: int, *, seed: int = 0, log_counts: bool = True) -> None:
    """Write the same rows for Vowpal Wabbit, with labels -1 and 1.

    Counts are written as sign(x) log(1 + |x|), from which it learns better, unless `log_counts` is false.
    """
    names = [f" I{j}:" for j in range(COUNTS)] + [f" {chr(ord('a') + j)}" for j in range(CATEGORIES)]
    with pa.output_stream(path) as file:
        for clicks, counts, codes, empty in _batches(rows, seed):
            fields = _fields(_signed_log(counts).round(3) if log_counts else counts, codes, empty)
            named = [pc.binary_join_element_wise(*pair, "") for pair in zip(names, fields, strict=True)]
            parts = [_text(2 * clicks - 1), " |f", *named]
            _write_lines(file, pc.binary_join_element_wise(*parts, "", null_handling="skip"))


def _batches(rows: int, seed: int) -> Iterator[Batch]:
    for start in range(0, rows, _BATCH_ROWS):
        clicks, counts, codes, empty = _draw(np.random.default_rng([seed, start]))
        keep = slice(rows - start)
        yield clicks[keep], counts[:, keep], codes[:, keep], empty[:, keep]


def _draw(rng: np.random.Generator) -> Batch:
    """Clicks, counts, category codes and the mask of empty fields, with rows on the last axis."""
    spreads = np.linspace(0.8, 2.4, COUNTS)[:, None]
    counts = np.exp(spreads * (1 + rng.standard_normal((COUNTS, _BATCH_ROWS)))).astype(np.int64)
    counts[1] -= 3
    # A log-uniform rank has probability about 1/rank, as in Zipf's law.
    ranks = (_VOCABULARIES[:, None] + 1.0) ** rng.random((CATEGORIES, _BATCH_ROWS))
    codes = _scramble(
        ranks.astype(np.uint32) * np.uint32(32) + np.arange(CATEGORIES, dtype=np.uint32)[:, None]
    )
    empty = rng.random((COUNTS + CATEGORIES, _BATCH_ROWS)) < _EMPTY_SHARES[:, None]
    slopes = 0.25 * np.cos(2.0 * np.arange(COUNTS))[:, None]
    effects = np.vstack([slopes * (_signed_log(counts) - spreads), 0.8 * (_scramble(codes) / 2**32 - 0.5)])
    logits = _INTERCEPT + np.where(empty, 0.0, effects).sum(axis=0)
    return (rng.logistic(size=_BATCH_ROWS) < logits).astype(np.int64), counts, codes, empty


def _scramble(x: np.ndarray) -> np.ndarray:
    for factor in (0x7FEB352D, 0x846CA68B):
        x = (x ^ (x >> 15)) * np.uint32(factor)
    return x ^ (x >> 16)


def _signed_log(x: np.ndarray) -> np.ndarray:
    return np.sign(x) * np.log1p(np.abs(x))


def _fields(counts: np.ndarray, codes: np.ndarray, empty: np.ndarray) -> list[pa.Array]:
    digits = [np.frombuffer(column.astype(">u4").tobytes().hex().encode(), "S8") for column in codes]
    return [_text(column, mask) for column, mask in zip([*counts, *digits], empty, strict=True)]


def _text(column: np.ndarray, mask: np.ndarray | None = None) -> pa.Array:
    return pa.array(column, mask=mask).cast(pa.string())


def _write_lines(file: pa.NativeFile, lines: pa.Array) -> None:
    file.write(("\n".join(lines.to_pylist()) + "\n").encode())
