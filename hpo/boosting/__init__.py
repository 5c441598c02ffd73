"""One adapter for each boosting library, and the choice of the round count."""
