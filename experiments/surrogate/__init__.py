"""How many trials the surrogate needs, beside Optuna and SMAC. See docs/surrogate.md."""
