"""Hyperparameter optimisation. Each name is imported on first use, so `import hpo` is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpo.boosting.encoding import EncodedBooster as EncodedBooster
    from hpo.comparison import Comparison as Comparison
    from hpo.comparison import compare as compare
    from hpo.estimators.automl import AutoMLClassifier as AutoMLClassifier
    from hpo.estimators.automl import AutoMLRegressor as AutoMLRegressor
    from hpo.estimators.boosting import BoostingClassifier as BoostingClassifier
    from hpo.estimators.boosting import BoostingRegressor as BoostingRegressor
    from hpo.estimators.export import export_booster as export_booster
    from hpo.estimators.saved import load_model as load_model
    from hpo.estimators.saved import save_model as save_model
    from hpo.estimators.search import SearchCV as SearchCV
    from hpo.integrations.mlflow import MLflow as MLflow
    from hpo.integrations.optuna_import import from_optuna as from_optuna
    from hpo.integrations.optuna_sampler import OptunaSampler as OptunaSampler
    from hpo.reporting.front_plot import plot_pareto_front as plot_pareto_front
    from hpo.reporting.model_plots import plot_confusion as plot_confusion
    from hpo.reporting.model_plots import plot_influence as plot_influence
    from hpo.reporting.model_plots import plot_residuals as plot_residuals
    from hpo.reporting.model_plots import plot_roc as plot_roc
    from hpo.reporting.model_plots import threshold_table as threshold_table
    from hpo.reporting.parameter_plots import plot_effect as plot_effect
    from hpo.reporting.parameter_plots import plot_importance as plot_importance
    from hpo.reporting.parameter_plots import plot_parallel as plot_parallel
    from hpo.reporting.report import write_report as write_report
    from hpo.reporting.study_plots import plot_history as plot_history
    from hpo.reporting.study_plots import plot_rounds as plot_rounds
    from hpo.reporting.study_plots import plot_steps as plot_steps
    from hpo.reporting.study_plots import plot_timeline as plot_timeline
    from hpo.store.log import StoreError as StoreError
    from hpo.study.current import current_trial as current_trial
    from hpo.study.errors import AllTrialsFailed as AllTrialsFailed
    from hpo.study.errors import SpaceExhausted as SpaceExhausted
    from hpo.study.functions import load_study as load_study
    from hpo.study.functions import maximize as maximize
    from hpo.study.functions import minimize as minimize
    from hpo.study.study import Study as Study
    from hpo.tables import Schema as Schema
    from hpo.tables import read_table as read_table
    from hpo_spaces import BuiltIn as BuiltIn
    from hpo_spaces import Float as Float
    from hpo_spaces import Integer as Integer
    from hpo_spaces import Space as Space
    from hpo_strategies import TPE as TPE
    from hpo_strategies import Greedy as Greedy
    from hpo_strategies import Grid as Grid
    from hpo_strategies import History as History
    from hpo_strategies import Random as Random
    from hpo_strategies import Strategy as Strategy
    from hpo_strategies import Surrogate as Surrogate
    from hpo_strategies import Trial as Trial
    from hpo_strategies.testing import StrategySuite as StrategySuite

__version__ = "0.2.0"

_EXPORTS = {
    "hpo.boosting.encoding": "EncodedBooster",
    "hpo.comparison": "Comparison compare",
    "hpo.estimators.automl": "AutoMLClassifier AutoMLRegressor",
    "hpo.estimators.boosting": "BoostingClassifier BoostingRegressor",
    "hpo.estimators.export": "export_booster",
    "hpo.estimators.saved": "load_model save_model",
    "hpo.estimators.search": "SearchCV",
    "hpo.integrations.optuna_import": "from_optuna",
    "hpo.integrations.optuna_sampler": "OptunaSampler",
    "hpo.integrations.mlflow": "MLflow",
    "hpo.reporting.front_plot": "plot_pareto_front",
    "hpo.reporting.model_plots": (
        "plot_confusion plot_influence plot_residuals plot_roc threshold_table"
    ),
    "hpo.reporting.parameter_plots": "plot_effect plot_importance plot_parallel",
    "hpo.reporting.report": "write_report",
    "hpo.reporting.study_plots": "plot_history plot_rounds plot_steps plot_timeline",
    "hpo.study.current": "current_trial",
    "hpo.study.errors": "AllTrialsFailed SpaceExhausted",
    "hpo.study.functions": "load_study maximize minimize",
    "hpo.store.log": "StoreError",
    "hpo.study.study": "Study",
    "hpo.tables": "Schema read_table",
    "hpo_spaces": "BuiltIn Float Integer Space",
    "hpo_strategies": "TPE Greedy Grid History Random Strategy Surrogate Trial",
    "hpo_strategies.testing": "StrategySuite",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
# These need pytest and Optuna, which `from hpo import *` must not.
__all__ = sorted(_MODULES.keys() - {"StrategySuite", "OptunaSampler"})


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'hpo' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
