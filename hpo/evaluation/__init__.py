"""Cross-validation as trials: folds, scoring, racing and the use of time."""
