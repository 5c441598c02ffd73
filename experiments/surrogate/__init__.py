"""How many trials the surrogate needs, beside Optuna and SMAC. See experiments/README.md."""
