"""Public data sets, downloaded once and checked against their SHA-256."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from adajax.data.features import check_choice

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_LIBSVM_URL = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary"
_A9A_FILES = {
    "train": ("a9a", "f5d5ffd8d865ff41328e7ee043e4b020816914ff6843ff15b98905ddbedce906"),
    "test": ("a9a.t", "1f448a153f0320399a7e40836eb207655b0bde0f21fc941cc472193daa9f5de9"),
}


def fetch_a9a(subset: str = "train", *, folder: str | os.PathLike[str] | None = None) -> Path:
    """The path of a9a's "train" or "test" file, kept in `folder` or in scikit-learn's data home."""
    from sklearn.datasets import fetch_file, get_data_home

    check_choice("subset", subset, tuple(_A9A_FILES))
    name, sha256 = _A9A_FILES[subset]
    return fetch_file(f"{_LIBSVM_URL}/{name}", folder=get_data_home(folder), sha256=sha256)


def fetch_rcv1(
    subset: str = "train", *, topic: str = "CCAT", folder: str | os.PathLike[str] | None = None
) -> tuple[csr_matrix, np.ndarray]:
    """RCV1's "train", "test" or "all" stories as `(X, y)`, with y = 1 for those on `topic`, else 0."""
    from scipy.sparse import csr_matrix
    from sklearn import datasets

    check_choice("subset", subset, ("train", "test", "all"))
    stories = datasets.fetch_rcv1(subset=subset, data_home=folder)
    topics = tuple(map(str, stories.target_names))
    check_choice("topic", topic, topics)
    y = stories.target[:, [topics.index(topic)]].toarray().ravel()
    return csr_matrix(stories.data, dtype=np.float32), y.astype(np.float32)
