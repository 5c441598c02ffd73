"""The metrics that choose the rounds agree with scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.boosting.helpers import LIGHTGBM, XGBOOST, assert_score_is_real, search

ANY_CLASSES = [None, "accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss"]
ERRORS = ["neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
CASES = [
    *((2, name) for name in [*ANY_CLASSES, "roc_auc", "f1", "average_precision"]),
    *((3, name) for name in [*ANY_CLASSES, "roc_auc_ovr"]),
    *((0, name) for name in [None, "r2", *ERRORS]),
]


@pytest.mark.parametrize(("classes", "scoring"), CASES)
@settings(max_examples=4, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    library=st.sampled_from([LIGHTGBM, XGBOOST]),
    first_label=st.sampled_from([0, 1]),
    weighted=st.booleans(),
)
def test_the_score_at_the_chosen_round(classes, scoring, seed, library, first_label, weighted):
    rng = np.random.default_rng(seed)
    # Few distinct rows, so that many predictions tie.
    X = rng.integers(0, 3, (150, 2))
    y = X[:, 0] + rng.normal(size=150)
    model = library.regressor(n_estimators=4)
    if classes:
        y = first_label + np.digitize(y, [0.6, 1.6][: classes - 1])
        model = library.classifier(n_estimators=4, learning_rate=1.0)
    weights = {"sample_weight": rng.integers(0, 4, 150)} if weighted else {}
    found = search(model, {"max_depth": [2]}, strategy="grid", early_stopping_rounds=4)
    found.set_params(scoring=scoring).fit(X, y, **weights)
    assert_score_is_real(found, X, y, **weights)
