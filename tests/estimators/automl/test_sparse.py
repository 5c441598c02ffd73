import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import maxabs_scale

import hpo
from tests.estimators.automl.test_automl import FAMILIES, classifier, regressor, rescored


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    X = rng.poisson(0.4, (240, 12))
    return sparse.coo_array(X), X[:, 0] + X[:, 1] - X[:, 2] + rng.normal(0, 0.3, 240)


def test_every_family_that_takes_sparse_input_gets_it(counts):
    X, y = counts[0], np.where(counts[1] > 0.5, "many", "few")
    found = classifier(FAMILIES, n_trials=9, cv=2).fit(X, y)
    board = found.leaderboard_.set_index("family")
    assert board.loc["hist_gradient_boosting", "note"] == "It takes no sparse input."
    assert (board["score"].drop("hist_gradient_boosting") > -0.69).all()
    assert rescored(found, X.tocsr(), y, "neg_log_loss") == pytest.approx(found.best_score_)


@pytest.mark.parametrize("family", ["xgboost", "linear"])
@pytest.mark.parametrize("fits_sparse", [True, False])
def test_rows_are_predicted_alike_in_either_form(family, fits_sparse, counts):
    X, y = counts
    found = regressor([family], n_trials=1, cv=2).fit(X if fits_sparse else X.toarray(), y)
    stored_zeros = sparse.csr_array(X.toarray() + 1.0)
    stored_zeros.data -= 1
    expected = found.predict(X.toarray())
    assert np.corrcoef(expected, y)[0, 1] > 0.9
    assert np.array_equal(found.predict(X), expected)
    assert np.array_equal(found.predict(stored_zeros), expected)


@pytest.mark.parametrize("family", ["catboost", "linear"])
def test_a_matrix_of_another_width_is_refused(family, counts):
    X, y = counts
    model = regressor([family], n_trials=1, cv=2).fit(X, y)
    with pytest.raises(ValueError, match="24 features, but had 12"):
        model.predict(sparse.hstack([X, X]))


def test_a_matrix_too_large_to_fill_stays_sparse():
    rng = np.random.default_rng(0)
    rows, columns = np.arange(3000).repeat(2), rng.integers(0, 20, 6000) * 20_000
    X = sparse.csr_array((rng.uniform(1, 9, 6000), (rows, columns)), (3000, 400_000))
    y = X[:, [0]].toarray().ravel()
    model = hpo.AutoMLRegressor().untuned("linear").fit(X, y)
    scaled = maxabs_scale(X)
    assert model.predict(X) == pytest.approx(Ridge().fit(scaled, y).predict(scaled), abs=1e-6)
