"""Hold the search's model against the untuned one and a naive guess, on the held-back rows."""

import math
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from hpo import workers
from hpo.boosting.stages import Prediction
from hpo.boosting.threads import useful_threads
from hpo.cli.held_back import Jackknife, blocks_of, influence, predictions_of
from hpo.cli.task import TableTask
from hpo.data.dataset import Rows, count_cells, seeded
from hpo.data.messages import listing
from hpo.estimators.automl.ensemble import fit_copy
from hpo.evaluation.scoring import stand_in
from hpo.models.families import weight_params
from hpo.models.naming import FAMILY
from hpo.reporting import answer
from hpo.reporting.metric import Metric
from hpo.study.budget import Budget
from hpo.tables import ValidationPlan

ALSO_SHOWN = {
    "binary": ("neg_log_loss", "roc_auc", "accuracy"),
    "multiclass": ("neg_log_loss", "accuracy", "f1_macro"),
    "regression": ("neg_root_mean_squared_error", "neg_mean_absolute_error", "r2"),
}
# Stands in where the winning family's defaults are too slow, as CatBoost's can be.
QUICK_FAMILY = "xgboost"
UNTUNED_SECONDS, REPORT_SECONDS = 1.5, 1.5
# Of the time budget, and the least seconds.
INFLUENCE_SHARE, INFLUENCE_SECONDS = 0.02, 1.0
UNTIMED_SECONDS = 600.0
FEW_ROWS = 30

# Training rows, held-back rows, the number of classes and the seed.
Sides = tuple[Rows, Rows, int, int]


def check(
    search: Any, task: TableTask, plan: ValidationPlan, budget: Budget, cores: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the result for the summary, and the held-back rows' truth and predictions."""
    test, n_classes = task.rows(plan.test), len(task.labels)
    sides = task.rows(plan.train), test, n_classes, search.random_state
    # With one thread, a worker of the search is taken over. A new one starts while we predict.
    cores = useful_threads(count_cells(sides[0].X), cores)
    with closing(workers.open_pool(sides, workers.Resources(isolate=True, cores=cores))) as pool:
        made = {"tuned": predictions_of(search.best_estimator_, test.X, n_classes)}
        allowance = max(
            INFLUENCE_SHARE * (budget.time_budget or UNTIMED_SECONDS), INFLUENCE_SECONDS
        )
        drops = influence(search.best_estimator_, test, task.metric, n_classes, allowance)
        _, untuned = next(workers.run_tasks(pool, _untuned_task(search, budget)))
    family, cautions = search.best_params_[FAMILY], _cautions(task, plan)
    made["untuned"] = untuned.value
    if untuned.error:
        cautions.insert(0, _excuse(family, untuned))
        family = QUICK_FAMILY
        made["untuned"] = fit_and_predict(sides, search.untuned(family))
    made["baseline"] = _naive(task, sides[0], len(test.y))
    result = _standings(search, task.metric) | {"untuned": family, "held_back_rows": len(test.y)}
    result |= _scores(made, task, Jackknife(test, blocks_of(task.table, plan.test)))
    result["influence"] = dict(sorted(drops.items(), key=lambda pair: -pair[1]))
    arrays = {"y": test.y, "predicted": made["tuned"].values, **test.score_params}
    if n_classes:
        arrays |= {"predicted": made["tuned"].choices, "probabilities": made["tuned"].values}
    if n_classes == 2:
        result["threshold"] = search.threshold_
    said = answer.verdict(result, task.metric) + _about_predictions(result, task, arrays)
    return {"verdict": said + cautions} | result, arrays


def _about_predictions(
    result: dict[str, Any], task: TableTask, arrays: dict[str, Any]
) -> list[str]:
    if len(task.labels) == 2 and task.trials_metric != task.metric:
        return [
            f"It predicts {task.labels[1]!r} from a probability of {result['threshold']:g} on, "
            f"which suited {task.metric.label} best. hpo predict --threshold changes that."
        ]
    if task.trials_metric != task.metric:
        return [
            f"It weighs the classes to suit {task.metric.label}, so it does not always predict "
            "the likeliest."
        ]
    if task.aims_at_middle:
        return []
    covered = np.average(arrays["y"] <= arrays["predicted"], weights=arrays.get("sample_weight"))
    return [f"{covered:.0%} of the held-back rows are at or below their prediction."]


def _cautions(task: TableTask, plan: ValidationPlan) -> list[str]:
    cautions = []
    if len(plan.test) < FEW_ROWS:
        cautions.append("With so few held-back rows, all of this is rough.")
    if task.labels and len(new := np.setdiff1d(task.y[plan.test], task.y[plan.train])):
        cautions.append(
            f"Only held-back rows have {listing(repr(task.labels[code]) for code in new)}, so "
            "every model gets those rows wrong. The saved model has learnt from them."
        )
    return cautions


def fit_and_predict(sides: Sides, model: Any) -> Prediction:
    train, test, n_classes, seed = sides
    weights = weight_params(model, train.fit_params.get("sample_weight"))
    with seeded(seed), warnings.catch_warnings(action="ignore"):
        model = fit_copy(model, train.X, train.y, weights)
    return predictions_of(model, test.X, n_classes)


def _untuned_task(search: Any, budget: Budget) -> Iterator[workers.Task]:
    """The best family with its defaults, in the time that the refit and the report leave.

    As a generator, it reads the clock only once the worker is ready.
    """
    family, limit = search.best_params_[FAMILY], budget.trial_timeout
    if budget.time_budget is not None:
        spare = budget.seconds_left() - 1.5 * search.refit_time_ - REPORT_SECONDS
        limit = max(spare, UNTUNED_SECONDS)
    model = search.untuned(family)
    yield workers.Task(fit_and_predict, (model,), None if family == QUICK_FAMILY else limit)


def _excuse(family: str, untuned: workers.Result) -> str:
    is_late = isinstance(untuned.exception, TimeoutError)
    cause = (
        "did not finish in time" if is_late else f"failed ({str(untuned.error).splitlines()[0]})"
    )
    return f"Untuned {family} {cause}, and might have done better than untuned {QUICK_FAMILY}."


def _naive(task: TableTask, train: Rows, rows: int) -> Prediction:
    """The one answer for all rows that does best on the training rows."""
    weights, classes = train.fit_params.get("sample_weight"), np.arange(len(task.labels))
    if not task.labels:
        return Prediction(np.full(rows, task.objective.best_constant(train.y, weights)))
    totals = np.bincount(train.y, weights, len(classes))

    def always(label: int, rows: int) -> Prediction:
        shares = np.broadcast_to(totals / totals.sum(), (rows, len(classes)))
        return Prediction(shares, chosen=np.full(rows, label))

    def score(label: int) -> float:
        model = stand_in(always(label, len(train.y)), classes)
        with warnings.catch_warnings(action="ignore"):
            return get_scorer(task.metric.scoring)(model, None, train.y, **train.score_params)

    # To flag every row has an F1 above 0, which the likeliest class may not have.
    ranked = np.argsort(-totals, kind="stable")
    return always(ranked[0] if task.trials_metric == task.metric else max(ranked, key=score), rows)


def _scores(made: dict[str, Prediction], task: TableTask, jackknife: Jackknife) -> dict[str, Any]:
    # A good model of a high quantile has a poor R², which would only mislead.
    others = ALSO_SHOWN[str(task.table.schema.task)] if task.aims_at_middle else ()
    shown = [task.metric, *map(Metric, others)]
    scores = {
        m: {who: jackknife.scores(m, made[who]) for who in made} for m in dict.fromkeys(shown)
    }
    followed = scores[task.metric]
    return {
        "held_back": {
            metric.label: {who: jackknife.shown(metric, own[who]) for who in own}
            for metric, own in scores.items()
        },
        "gain_over": {
            who: jackknife.gain(task.metric, followed["tuned"], followed[who])
            for who in ("untuned", "baseline")
        },
    }


def _standings(search: Any, metric: Metric) -> dict[str, Any]:
    def records(frame: Any) -> list[dict[str, Any]]:
        return _plain(frame.assign(score=metric.shown(frame["score"])).to_dict("records"))

    return {
        "cross_validated": float(metric.shown(search.best_score_)),
        "members": records(search.ensemble_.sort_values("weight", ascending=False)),
        "leaderboard": records(search.leaderboard_),
    }


def _plain(value: Any) -> Any:
    """As any reader of JSON can take it."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
