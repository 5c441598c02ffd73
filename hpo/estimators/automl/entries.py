"""From a family and a table to what searches that family."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from hpo.boosting.adapter import Adapter
from hpo.boosting.libraries import adapter_for, final_step
from hpo.estimators.automl.ensemble import weight_params
from hpo.estimators.automl.entrant import Entrant
from hpo.estimators.automl.families import Family
from hpo.estimators.automl.judging import Fold
from hpo.estimators.automl.matrix_fits import fit_matrix, matrix_fits
from hpo.estimators.automl.plans import MatrixPreset, StartsPlan
from hpo.estimators.presets import BoosterPreset, Preset, seed_settings
from hpo.evaluation.fast_path import recipe_for
from hpo.evaluation.plan import Pace, Plan
from hpo.evaluation.problem import Problem
from hpo.evaluation.scoring import SINGLE
from hpo.models import checks
from hpo.models.prepared import Prepared
from hpo_spaces import as_space
from hpo_spaces.boosters import MANY_ROWS

# In single precision, a matrix with so many times the table's columns takes as much memory.
MOST_WIDENING = 2


class Unsuited(Exception):
    """The family cannot be tried here. The message says why."""


@dataclass
class FamilyProblem(Problem):
    """Its params are named as in the family's space: those of the estimator inside `Prepared`."""

    #: The parameters of `Prepared` itself that trials may set.
    wrapper_names: Collection[str] = ()

    def in_full(self, params: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(self.estimator, Prepared):
            return params
        return {k if k in self.wrapper_names else f"estimator__{k}": v for k, v in params.items()}

    def build(self, params: dict[str, Any]) -> Any:
        return super().build(self.in_full(params))

    def needs_encoding(self, adapter: Adapter) -> bool:
        """Even where the library takes the training table, it may refuse a later one."""
        return not final_step(self.estimator)[0] or super().needs_encoding(adapter)


class Entry:
    """`measured` is shared by the entries, so that the table is measured once for each scaling."""

    def __init__(
        self, family: Family, base: Problem, is_grid: bool, measured: dict[str, Any]
    ) -> None:
        self.family = family
        try:
            self.model = family.model(base.data.classifies)
        except ImportError as error:
            package = family.classes[0]
            raise Unsuited(f"It needs `pip install {package}` ({error}).") from error
        problem = self._problem(base)
        self._check(problem)
        self._preset: Preset | None = None
        if family.space is not None:
            self.space = as_space(family.space, grid=is_grid or family.space == {})
            plain = family.plain(base.data.classifies)
            checks.check_own_space(plain, self.space, f"The space of {family.name}")
            return
        if is_grid:
            raise ValueError("strategy='grid' needs your own lists of values for every family.")
        if adapter := adapter_for(self.model):
            self._preset = BoosterPreset(problem, adapter, (), None, scores_given=False)
        else:
            assert family.scaling is not None, "every other built-in family is a booster"
            if family.scaling not in measured:
                measured[family.scaling] = MatrixPreset.measure(problem)
            self._check_memory(problem, measured[family.scaling][0].columns)
            self._preset = MatrixPreset(problem, family, measured[family.scaling])
        self.space = as_space(self._preset.space)

    def for_search(self, base: Problem) -> tuple[Any, Any]:
        """SearchCV has the boosters' spaces built in, and knows the others' names in full."""
        if not isinstance(self._preset, MatrixPreset):
            return self.model, None
        return self.model, self._problem(base).in_full(self._preset.space)

    def _problem(self, base: Problem) -> FamilyProblem:
        rows = base.data.rows
        weights = weight_params(self.model, rows.fit_params.get("sample_weight"))
        changes = {
            "estimator": self.model,
            "data": replace(base.data, rows=replace(rows, fit_params=weights)),
            "keeps_predictions": base.scoring.uses_only_predictions,
            "wrapper_names": ("scaling", "calibration") if self.family.estimator is None else (),
        }
        given = {field.name: getattr(base, field.name) for field in fields(base)}
        problem = FamilyProblem(**given | changes)
        if self.family.scaling is not None:
            problem.transformed = base.transformed
        if base.data.is_large and self.family.estimator is None:
            # One family's folds make room for the next's. The user's own might share a key.
            problem.prepared = problem.transformed = base.prepared
        return problem

    def _check(self, problem: Problem) -> None:
        data, most = problem.data, self.family.most_rows
        last = final_step(self.family.plain(data.classifies))[1]
        if data.rows.fit_params and not has_fit_parameter(last, "sample_weight"):
            raise Unsuited("It takes no sample_weight.")
        needs_probabilities = problem.scoring.specs[SINGLE] in ("neg_log_loss", "neg_brier_score")
        if needs_probabilities and not hasattr(self.model, "predict_proba"):
            raise Unsuited("It gives no probabilities. Pass another scoring, such as 'accuracy'.")
        if (rows := max(len(train) for train, _ in data.splits)) > most:
            raise Unsuited(f"It does not scale past {most:,} training rows, and has {rows:,}.")
        # CatBoost takes it, but does not say so in its tags.
        takes_sparse = get_tags(last).input_tags.sparse or self.family.estimator is not None
        if sparse.issparse(data.rows.X) and not (takes_sparse or self.family.name == "catboost"):
            raise Unsuited("It takes no sparse input.")
        self._check_memory(problem, data.rows.X.shape[1])

    def _check_memory(self, problem: Problem, columns: int) -> None:
        data = problem.data
        is_bulky = self.family.is_bulky or columns > MOST_WIDENING * data.rows.X.shape[1]
        if is_bulky and data.is_large and data.row_count >= MANY_ROWS and not self.family.is_named:
            raise Unsuited("It would take several times the table's memory. Name it in families.")

    def entrant(self, base: Problem, pace: Pace, racing: bool, folds: Sequence[Fold]) -> Entrant:
        family, problem = self.family, self._problem(base)
        plain = family.plain(base.data.classifies)
        seeds = seed_settings(plain, problem.seed, self.space.names, "")
        plan: Plan = StartsPlan(problem, pace, racing, [], seeds)
        if self._preset is not None:
            plan = self._preset.plan(problem, pace, racing)
        exact = problem.scoring.uses_only_predictions
        if family.scaling is None or family.estimator is not None or not exact:
            boosts = self._preset is not None and family.scaling is None
            boosts = boosts or (exact and recipe_for(problem, {}) is not None)
            return Entrant(family, self.space, plan, interruptible=boosts)
        calibrates = family.calibrates and problem.data.classifies
        procedure = partial(matrix_fits, folds=folds, calibrates=calibrates)
        return Entrant(family, self.space, plan, False, procedure, fit_matrix)
