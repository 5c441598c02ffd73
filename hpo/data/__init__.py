"""The user's table and its folds."""
