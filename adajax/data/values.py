"""One column's values as numbers, categories, words or labels, whatever type the source gave them."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adajax.data.hashing import string_buffers
from adajax.data.parts import BadValue, first_failure, quote

MISSING = ("", "na", "n/a", "#n/a", "null", "none", "?", "-")
_NOT_WORD = r"[^\pL\pM\pN\p{Sc}]+"


def strings(array: pa.Array) -> pa.Array:
    """The values as text, with "" for a missing one."""
    if pa.types.is_floating(array.type):
        # A data frame holds whole numbers as floats when some are missing.
        with contextlib.suppress(pa.ArrowInvalid):
            array = array.cast(pa.int64())
    try:
        if pa.types.is_dictionary(array.type):
            array = strings(array.dictionary).take(array.indices)
        array = array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValue(
            0, f"holds {array.type} values, which cannot be features; leave it out with drop="
        ) from None
    return array.fill_null("") if array.null_count else array


def categories(array: pa.Array) -> pa.Array:
    """The values in one spelling: lower case, Unicode NFKD, no spaces around them, 12 for 12.0."""
    array = strings(array)
    if _is_plain(string_buffers(array)[0]):
        return array
    array = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(array, "NFKD")))
    return pc.replace_substring_regex(array, r"^(-?\d+)\.0+$", r"\1")


def _is_plain(data: np.ndarray) -> bool:
    """Whether `categories` would change nothing, at a hundredth of its cost."""
    if data.max(initial=0) > 127 or (data - np.uint8(ord("A"))).min(initial=255) < 26:
        return False
    return bool(data.min(initial=255) > ord(".") or not ((data <= ord(" ")) | (data == ord("."))).any())


def words(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The row of each word, and the words, some of which may be empty. A currency sign is a word."""
    spaced = pc.replace_substring_regex(categories(array), r"\p{Sc}", r" \0 ")
    lists = pc.split_pattern(pc.replace_substring_regex(spaced, _NOT_WORD, " "), " ")
    return pc.list_parent_indices(lists).to_numpy(), lists.flatten()


def numbers(array: pa.Array, decimal: str) -> pa.Array:
    """The values as finite float32, with nulls for missing ones."""
    is_typed = pa.types.is_floating(array.type) or pa.types.is_integer(array.type)
    if is_typed or pa.types.is_boolean(array.type):
        parsed = array if array.type == pa.float32() else array.cast(pa.float32(), safe=False)
    else:
        parsed = _parse_numbers(array, decimal)
    if (
        not np.isfinite(_raw_floats(parsed)).all()
        and (row := pc.index(pc.is_finite(parsed), False).as_py()) >= 0
    ):
        raise BadValue(row, f"{quote(array[row])} is not a finite float32; leave a missing value empty")
    return parsed


def zero_filled(parsed: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
    """The result of `numbers` with 0 for a missing value, and 1 where one is missing, if any is."""
    if not parsed.null_count:
        return _raw_floats(parsed), None
    # Clearing the bits is several times faster than fill_null, which branches on each value.
    bits = np.unpackbits(np.frombuffer(parsed.buffers()[0], np.uint8), bitorder="little")
    valid = bits[parsed.offset : parsed.offset + len(parsed)]
    return (_raw_floats(parsed).view(np.uint32) * valid).view(np.float32), 1 - valid


def _raw_floats(parsed: pa.Array) -> np.ndarray:
    return np.frombuffer(parsed.buffers()[1], np.float32, len(parsed), 4 * parsed.offset)


def _parse_numbers(array: pa.Array, decimal: str) -> pa.Array:
    text = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(strings(array), "NFKD")))
    text = pc.replace_substring(pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text), "\u2212", "-")
    if decimal == ",":
        # Beside decimal commas a point would group thousands, so it must not pass as a decimal one.
        text = pc.replace_substring(pc.replace_substring(text, ".", " "), ",", ".")
    if (parsed := _as_float(text)) is not None:
        return parsed
    row = first_failure(len(text), lambda i, j: _as_float(text[i:j]) is None)
    remedy = "correct it, or name another kind or decimal mark with kinds= or decimal="
    raise BadValue(row, f"{quote(array[row])} is not a number; {remedy}")


def _as_float(text: pa.Array) -> pa.Array | None:
    try:
        return text.cast(pa.float32())
    except pa.ArrowInvalid:
        return None


def class_names(array: pa.Array) -> pa.Array:
    # The Adult census ends the labels of its test file, and only those, with a full stop.
    return pc.utf8_rtrim(categories(array), ".")


def labels(array: pa.Array, classes: tuple[str | float, ...], decimal: str) -> np.ndarray:
    """y: the numbers themselves, or the positions of text labels among the classes."""
    if any(isinstance(name, str) for name in classes):
        text = class_names(array)
        _refuse(pc.equal(text, "").to_numpy(zero_copy_only=False), array, None)
        codes = pc.index_in(text, pa.array(classes)).fill_null(-1).to_numpy()
        _refuse(codes < 0, array, classes)
        return codes.astype(np.float32)
    parsed = _numeric_labels(array, decimal)
    _refuse(parsed.is_null().to_numpy(zero_copy_only=False), array, None)
    y = _raw_floats(parsed).copy()
    if classes:
        _refuse(~np.isin(y, np.array(classes, np.float32)), array, classes)
    return y


def _numeric_labels(array: pa.Array, decimal: str) -> pa.Array:
    try:
        return numbers(array, decimal)
    except BadValue as error:
        raise BadValue(error.row, f"label {quote(array[error.row])} is not a finite number") from None


def _refuse(bad: np.ndarray, array: pa.Array, classes: tuple[str | float, ...] | None) -> None:
    if not bad.any():
        return
    row = int(bad.argmax())
    if classes is None:
        raise BadValue(row, "the label is missing; pass label=False to read rows without labels")
    raise BadValue(
        row, f"label {quote(array[row])} is not among the classes {classes}; correct it or pass classes="
    )
