"""Every parameter of a built-in space changes the model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import hpo
from tests.boosting.helpers import every_library, search

QUIET = {"verbose", "allow_writing_files", "thread_count"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1200, 5))).add_prefix("x")
    level = rng.integers(0, 12, 1200)
    X["level"] = [f"level {number}" for number in level]
    return X, X["x0"] * X["x1"] + X["x2"] + rng.normal(size=12)[level] + rng.normal(size=1200)


@every_library
@pytest.mark.parametrize("classifies", [True, False], ids=["classes", "numbers"])
def test_each_parameter_changes_the_predictions(library, classifies, table):
    X, y = table
    y = y > 0 if classifies else y
    quiet = {name: value for name, value in library.settings.items() if name in QUIET}
    model = library.kinds[not classifies](learning_rate=0.9, **quiet)
    found = search(model, n_trials=1, refit=False, cv=[(range(1000), range(1000, 1200))]).fit(X, y)
    space = found.study_.space
    tried = [space.decode(vector) for vector in space.sample(40, np.random.default_rng(0))]
    values = {name: sorted({params[name] for params in tried}) for name in space.names}
    middle = {name: each[(len(each) - 1) // 2] for name, each in values.items()}

    def predict(change):
        params = found.best_params_ | middle | {library.rounds: 4} | change
        fitted = hpo.EncodedBooster(clone(model)).set_params(**params).fit(X, y)
        return fitted.predict_proba(X) if classifies else fitted.predict(X)

    assert len(values) >= 4
    idle = [
        name
        for name, each in values.items()
        if np.allclose(predict({name: each[0]}), predict({name: each[-1]}))
    ]
    assert idle == []
