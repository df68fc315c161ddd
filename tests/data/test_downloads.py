import hashlib
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.utils import Bunch

from adajax.data import downloads, fetch_a9a, fetch_rcv1, load

ROWS = b"+1 3:1\n-1 1:1\n"


@pytest.fixture
def requests(monkeypatch):
    """The addresses asked for. Each is answered with ROWS, without the network."""
    urls = []

    def urlretrieve(url, path):
        urls.append(url)
        Path(path).write_bytes(ROWS)

    monkeypatch.setattr("sklearn.datasets._base.urlretrieve", urlretrieve)
    return urls


def test_a9a_is_downloaded_once(requests, monkeypatch, tmp_path):
    monkeypatch.setitem(downloads._A9A_FILES, "test", ("a9a.t", hashlib.sha256(ROWS).hexdigest()))
    paths = [fetch_a9a("test", folder=tmp_path / "cache") for _ in range(2)]
    assert paths == [tmp_path / "cache" / "a9a.t"] * 2
    assert requests == ["https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary/a9a.t"]
    assert load(paths[0])[1].tolist() == [1, -1]


def test_a_wrong_download_is_not_kept(requests, tmp_path):
    with pytest.raises(OSError, match="SHA256"):
        fetch_a9a(folder=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_rcv1_is_labelled_by_one_topic(monkeypatch):
    topics = sparse.csr_matrix([[1, 0], [0, 1], [1, 1]])
    stories = Bunch(data=sparse.eye(3, format="csr"), target=topics, target_names=np.array(["C11", "CCAT"]))
    monkeypatch.setattr(datasets, "fetch_rcv1", lambda subset, data_home: stories)
    X, y = fetch_rcv1()
    assert (X.shape, X.dtype, y.tolist()) == ((3, 3), "float32", [0, 1, 1])
    with pytest.raises(ValueError, match="topic must be one of 'C11', 'CCAT'"):
        fetch_rcv1(topic="sport")
