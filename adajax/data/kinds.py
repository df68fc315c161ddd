"""A column's kind, from its first values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adajax.data import values
from adajax.data.dates import DATE_PATTERN

SAMPLE_ROWS = 5000
# Wider than what parses, so that "$1,200" or "12 kg" gets an error and does not pass as a category.
_NUMBER_LIKE = (
    r"^[-+(\x{2212}]?\p{Sc}?-?((\d{1,3}([,. ']\d{3})+|\d+)([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"
    r"[-)]?( ?[%\p{Sc}]| [a-z]{1,3})?$"
    r"|^[-+]?(nan|inf|infinity)$"
)


def present_values(array: pa.Array) -> pa.Array:
    text = values.categories(array[:SAMPLE_ROWS])
    return text.filter(pc.invert(pc.is_in(text, pa.array(values.MISSING))))


def infer_kind(array: pa.Array) -> str:
    text = present_values(array)
    if pa.types.is_dictionary(array.type) or len(text) == 0 or _are_codes(text):
        return "category"
    if share(text, DATE_PATTERN) > 0.5:
        return "date"
    if are_numbers(text):
        return "count" if _are_heavy_tailed_counts(text) else "number"
    return "text" if _is_prose(text) else "category"


def are_numbers(text: pa.Array) -> bool:
    """A majority is enough: the other values are then errors, which reading reports with their lines."""
    return share(text, _NUMBER_LIKE) > 0.5


def are_hex_codes(text: pa.Array) -> bool:
    return share(text, "^[0-9a-f]{8}$") > 0.9 and share(text, "[a-f]|^0") > 0


def _are_codes(text: pa.Array) -> bool:
    has_leading_zeros = share(text, r"^\d+$") == 1 and share(text, r"^0\d") > 0
    return has_leading_zeros or are_hex_codes(text)


def _are_heavy_tailed_counts(text: pa.Array) -> bool:
    sizes = np.abs(
        text.filter(pc.match_substring_regex(text, r"^[-+]?\d+(\.\d*)?(e[-+]?\d+)?$")).cast(pa.float64())
    )
    is_whole = len(sizes) > 0 and (sizes == np.floor(sizes)).all()
    return bool(is_whole and sizes.max() > 10 * (1 + np.median(sizes[sizes > 0] if sizes.any() else sizes)))


def _is_prose(text: pa.Array) -> bool:
    """Several words a value. Values of few words must also be mostly distinct, unlike names of places."""
    mean_words = 1 + pc.mean(pc.count_substring(text, " ")).as_py()
    return mean_words >= 5 or (mean_words >= 2.5 and 2 * len(text.unique()) > len(text))


def share(text: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0.0
