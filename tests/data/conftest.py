import itertools

import numpy as np
import pytest

from adajax.data import text_files
from benchmarks.click_logs import write_criteo


@pytest.fixture
def write(tmp_path):
    """Save text or bytes exactly as given, and return the path."""
    numbers = itertools.count()

    def write(content, name=None):
        path = tmp_path / (name or f"file{next(numbers)}.txt")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few kilobytes as hard as gigabytes: many blocks, most of them past the head."""
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 1500)
    monkeypatch.setattr(text_files, "HEAD_CHARACTERS", 3000)


@pytest.fixture
def assert_same():
    def assert_same(actual, expected):
        assert actual[0].shape == expected[0].shape
        assert (actual[0] != expected[0]).nnz == 0
        np.testing.assert_array_equal(actual[1], expected[1])

    return assert_same


@pytest.fixture(scope="session")
def criteo(tmp_path_factory):
    path = tmp_path_factory.mktemp("criteo") / "train.txt"
    write_criteo(path, 200)
    return path
