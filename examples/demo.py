"""Tune XGBoost for ten seconds, and check it on rows that the search never saw."""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import hpo

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
search = hpo.SearchCV(XGBClassifier(), time_budget=10, scoring="neg_log_loss", random_state=0)
for label, model in [("untuned", XGBClassifier()), ("tuned", search)]:
    loss = log_loss(y_test, model.fit(X_train, y_train).predict_proba(X_test))
    print(f"{label} test log loss: {loss:.4f}")
print(search.best_params_)
