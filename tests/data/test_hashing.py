"""Saved models depend on these values. A change needs a new hash version."""

import random

import pyarrow as pa
import pytest

from adajax.data import load
from adajax.data.hashing import feature_indices

STEP = 0x9E3779B97F4A7C15


def plain_hash(text, seed):
    data, total = text.encode(), 0
    for place in range((len(data) + 7) // 8):
        x = int.from_bytes(data[8 * place : 8 * place + 8], "little") ^ (seed + place * STEP) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        total += (x ^ x >> 27) * 0x94D049BB133111EB
    return total % 2**64


def plain_index(text, column, start, stop):
    return start + ((plain_hash(text, plain_hash(column, STEP)) >> 32) * (stop - start) >> 32)


@pytest.mark.parametrize(
    ("column", "value", "bits", "index"),
    [
        ("c1", "68fd1e64", 20, 962022),
        ("c2", "68fd1e64", 20, 604905),
        ("c1", "12e45678", 24, 15635289),
        ("site", "a", 18, 161079),
        ("site", "news.example.org/sport", 30, 480844359),
        ("city", "東京", 20, 488033),
    ],
)
def test_pinned_indices(write, column, value, bits, index):
    X, _ = load(write(f"label,{column}\n1,{value}\n"), bits=bits, kinds={column: "category"})
    assert X.indices.tolist() == [index] == [plain_index(value, column, 0, 2**bits)]


@pytest.mark.parametrize("lengths", [[0, 8], range(9), [0, 8, 16], range(40), [0]])
def test_every_path_agrees_with_plain_python(lengths):
    rng = random.Random(0)
    texts = ["".join(rng.choices("abcdef012", k=rng.choice(lengths))) for _ in range(300)]
    indices, present = feature_indices(pa.array(texts)[7:], "site", 13, 2**24)
    assert present.tolist() == [bool(text) for text in texts[7:]]
    assert indices[present].tolist() == [plain_index(text, "site", 13, 2**24) for text in texts[7:] if text]


def test_words_dates_and_numbers_have_their_documented_places(write):
    path = write("label,My_Note,day,n\n1,Win £5 CAFÉ win!,2024-01-31 13:05,2.5\n")
    X, _ = load(path, kinds={"my note": "text"})
    counts = {"win": 2, "£": 1, "5": 1, "cafe\u0301": 1}
    expected = {0: 2.5} | {plain_index(word, "mynote", 1, 2**20): n for word, n in counts.items()}
    expected |= {plain_index(part, "day", 1, 2**20): 1 for part in ("weekday=2", "month=1", "hour=13")}
    assert dict(zip(X.indices.tolist(), X.data.tolist(), strict=True)) == expected


def test_a_missing_number_is_a_category_where_there_are_others(write):
    X, _ = load(write("label,n,site\n1,,\n0,0,\n1,2,a\n"))
    assert (X[0].indices.tolist(), X[0].data.tolist()) == ([plain_index("missing", "n", 1, 2**20)], [1])
    assert X[1].nnz == 0


@pytest.mark.parametrize("pattern", ["{}", "{:08x}", "user-{}-of-a-long-list"])
def test_similar_values_collide_no_more_than_random_ones(pattern):
    indices, _ = feature_indices(pa.array([pattern.format(i) for i in range(2**16)]), "c", 0, 2**16)
    assert len(set(indices.tolist())) / 2**16 == pytest.approx(0.6321, abs=0.006)
