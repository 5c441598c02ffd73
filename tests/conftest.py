import os
import signal

# Tests run side by side on small data, where native threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# MLflow would report its use to its makers.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_regression


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def binary():
    return make_classification(300, 8, n_informative=4, flip_y=0.1, random_state=0)


@pytest.fixture(scope="session")
def multiclass():
    return make_classification(300, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)


@pytest.fixture(scope="session")
def regression():
    return make_regression(300, 6, n_informative=4, noise=20, random_state=0)


@pytest.fixture
def messy():
    """String labels, text, categories, a rare level, gaps, dates and awkward names."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income [k]": rng.normal(size=300),
            "age<30": rng.random(300) < 0.4,
            "home": rng.choice(["own", "rent", "None", "other"], 300),
            "region: {a, b}": pd.Categorical(rng.choice(list("nesw"), 300)),
            "children": pd.array(rng.integers(0, 4, 300), dtype="Int64"),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 300), "D"),
        }
    )
    signal = 2 * X["income [k]"] + 2 * (X["home"] == "own") + rng.normal(size=300)
    X.loc[::9, ["income [k]", "home", "children"]] = None
    X.loc[7, "home"] = "boat"
    return X, pd.Series(np.where(signal > 0.5, "good", "bad"))
