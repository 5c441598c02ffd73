"""What to try next: the Strategy protocol and the built-in strategies."""

from hpo_strategies.greedy import Greedy
from hpo_strategies.history import History
from hpo_strategies.model import predict_losses
from hpo_strategies.simple import Grid, Random
from hpo_strategies.strategy import Strategy, as_strategy
from hpo_strategies.surrogate import Surrogate
from hpo_strategies.tpe import TPE
from hpo_strategies.trial import Role, State, Trial

__all__ = [
    "TPE",
    "Greedy",
    "Grid",
    "History",
    "Random",
    "Role",
    "State",
    "Strategy",
    "Surrogate",
    "Trial",
    "as_strategy",
    "predict_losses",
]
