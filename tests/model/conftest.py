import numpy as np
import pandas as pd
import pytest

import adajax
from adajax.data import text_files
from adajax.model import fit


def make_log(rows, seed):
    rng = np.random.default_rng(seed)
    site, price = rng.integers(0, 8, rows), rng.normal(size=rows).round(2)
    clicks = rng.logistic(size=rows) < (site - 4.5) / 2 + price
    columns = {"id": np.arange(rows), "click": np.where(clicks, "yes", "no"), "price": price}
    return pd.DataFrame({**columns, "site": [f"site{number}" for number in site]})


@pytest.fixture(scope="session")
def log():
    return make_log(1200, 0)


@pytest.fixture(scope="session")
def new_log():
    return make_log(400, 1)


@pytest.fixture
def train(log, tmp_path):
    log.to_csv(tmp_path / "train.csv", index=False)
    return tmp_path / "train.csv"


@pytest.fixture
def held_out(new_log, tmp_path):
    new_log.to_csv(tmp_path / "test.csv", index=False)
    return tmp_path / "test.csv"


@pytest.fixture(scope="session")
def model(log):
    return fit(adajax.adagrad(0.3), log, bits=8)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 3000)
