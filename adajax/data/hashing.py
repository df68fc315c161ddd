"""The feature hash, version 1. Saved models depend on every bit of it; docs/data.md gives its definition."""

import functools

import numpy as np
import pyarrow as pa

from adajax.data.features import name_key

_WORD_STEP = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([256**size - 1 for size in range(9)], np.uint64)


def feature_indices(strings: pa.Array, column: str, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of a column's strings are not empty, and the index in [start, stop) of each of those."""
    data, offsets = string_buffers(strings)
    present = np.flatnonzero(offsets[1:] != offsets[:-1])
    hashes = _hash(data, offsets, present, _column_seed(column))
    hashes >>= np.uint64(32)
    hashes *= np.uint64(stop - start)
    hashes >>= np.uint64(32)
    return present, hashes.astype(np.int32) + np.int32(start)


def _hash(data: np.ndarray, offsets: np.ndarray, present: np.ndarray, seed: np.uint64) -> np.ndarray:
    """Each string's hash: the sum of its 8-byte words, each mixed with the seed and its place."""
    lengths = np.diff(offsets)
    longest = lengths.max(initial=0)
    if longest == 8 and len(data) == 8 * len(present):
        return _mix(data.view("<u8") ^ seed)
    if longest <= 8:
        return _mix(_words(data, offsets[present], lengths[present]) ^ seed)
    return _hash_long(data, offsets[present], lengths[present], seed)


def _hash_long(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray, seed: np.uint64) -> np.ndarray:
    counts = (lengths + 7) // 8
    firsts = np.cumsum(counts) - counts
    places = np.arange(counts.sum()) - np.repeat(firsts, counts)
    words = _words(data, np.repeat(starts, counts) + 8 * places, np.repeat(lengths, counts) - 8 * places)
    return np.add.reduceat(_mix(words ^ (seed + places.astype(np.uint64) * _WORD_STEP)), firsts)


def string_buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a `pa.string()` array, and where in them each string starts and the last one ends."""
    _, offsets, data = strings.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def _words(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    word_at_each_byte = np.ndarray(len(data) + 1, "<u8", padded.data, strides=(1,))
    return word_at_each_byte[starts] & _LOW_BYTES.take(lengths, mode="clip")


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, in place."""
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x


@functools.cache
def _column_seed(column: str) -> np.uint64:
    name = np.frombuffer(name_key(column).encode(), np.uint8)
    return _hash(name, np.array([0, len(name)]), np.array([0]), _WORD_STEP)[0]
