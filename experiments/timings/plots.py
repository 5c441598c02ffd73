"""Plots and the report. Each plot is drawn and saved as PNG, at the same size on both sides."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from matplotlib import pyplot
from optuna.visualization import matplotlib as theirs
from scipy.special import expit
from sklearn import metrics
from sklearn.inspection import permutation_importance
from xgboost import XGBClassifier

import hpo
from experiments.timings import inputs, studies, tradeoffs
from experiments.timings.rows import Pair, row

SIX = ["x0", "x1", "rate", "depth", "width", "kind"]
OF_STUDIES: dict[str, tuple[Any, Any]] = {
    "plot_history": (hpo.plot_history, theirs.plot_optimization_history),
    "plot_timeline": (hpo.plot_timeline, theirs.plot_timeline),
    "plot_importance": (hpo.plot_importance, theirs.plot_param_importances),
    "plot_effect": (
        partial(hpo.plot_effect, name="rate"),
        partial(theirs.plot_slice, params=["rate"]),
    ),
    "plot_parallel": (
        partial(hpo.plot_parallel, names=SIX),
        partial(theirs.plot_parallel_coordinate, params=SIX),
    ),
}


def saved(draw: Callable[[], Any], kind: str = "png") -> bytes:
    draw()
    figure, buffer = pyplot.gcf(), io.BytesIO()
    figure.set_size_inches(6, 3.6)
    # Without this, labels are cut off.
    if figure.get_layout_engine() is None:
        figure.set_layout_engine("tight")
    figure.savefig(buffer, format=kind, dpi=100)
    pyplot.close("all")
    return buffer.getvalue()


def drawn(ours: Callable[[], Any], peer: Callable[[], Any]) -> Pair:
    return Pair(partial(saved, ours), partial(saved, peer))


def _studies(trials: int) -> tuple[hpo.Study, optuna.Study]:
    study = inputs.our_study(trials)
    return study, inputs.as_optuna(study)


def study_plot(name: str, trials: int) -> Pair:
    return drawn(*map(partial, OF_STUDIES[name], _studies(trials)))


for _name in OF_STUDIES:
    row(_name, "Optuna, matplotlib", "trials", 80, 1200)(partial(study_plot, _name))


@row("plot_pareto_front", "Optuna, matplotlib", "trials", 80, 1200)
def front(trials: int) -> Pair:
    plots = hpo.plot_pareto_front, theirs.plot_pareto_front
    return drawn(*map(partial, plots, tradeoffs.two_objective_studies(trials)))


@row("plot_steps", "Optuna, matplotlib", "trials", 40, 300)
def steps(trials: int) -> Pair:
    study, twin = tradeoffs.our_stepwise(trials), tradeoffs.optuna_stepwise(trials)

    def peer() -> None:
        # To draw a legend with an entry for each trial would take most of its time.
        theirs.plot_intermediate_values(twin).get_legend().remove()

    return drawn(partial(hpo.plot_steps, study), peer)


@row("write_report", "Optuna's same 8 plots as SVG", "trials", 80, 1200)
def report(trials: int) -> Pair:
    study, twin = _studies(trials)
    plots = [peer for name, (_, peer) in OF_STUDIES.items() if name != "plot_effect"]
    plots += [partial(theirs.plot_slice, params=[name]) for name in SIX[:4]]

    def page() -> None:
        pictures = [saved(partial(plot, twin), "svg") for plot in plots]
        Path("scratch.html").write_bytes(b"".join(pictures))

    return Pair(partial(hpo.write_report, study, "scratch.html"), page)


@row("Comparison.plot", "Optuna, matplotlib", "trials", 15, 50)
def comparison(trials: int) -> Pair:
    runs = inputs.remembered(f"runs-{trials}", partial(studies.optuna_runs, trials))
    return drawn(studies.comparison(trials).plot, partial(theirs.plot_optimization_history, runs))


@row("plot_rounds", "pandas, matplotlib", "rounds", 80, 1500, bare=True)
def rounds(count: int) -> Pair:
    model = hpo.BoostingRegressor(n_estimators=count, cv=2, max_depth=1).fit(*inputs.numbers(200))

    def by_hand() -> None:
        ax = model.cv_curve_.plot(title="Boosting rounds", ylabel="squared error", grid=True)
        ax.axvline(model.best_iteration_, label="chosen")
        ax.legend()

    return drawn(partial(hpo.plot_rounds, model), by_hand)


def _predictions(rows: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = inputs.numbers(rows)
    return y, X[:, 0] * X[:, 1] + 2 * np.sin(X[:, 2])


@row("plot_roc", "RocCurveDisplay", "rows", 800, 600_000, bare=True)
def roc(rows: int) -> Pair:
    y, predicted = _predictions(rows)
    data = (y > 0).astype(int), expit(predicted)
    peer = partial(metrics.RocCurveDisplay.from_predictions, *data, plot_chance_level=True)
    return drawn(partial(hpo.plot_roc, *data), peer)


@row("plot_confusion", "ConfusionMatrixDisplay", "rows", 800, 600_000, bare=True)
def confusion(rows: int) -> Pair:
    data = [np.digitize(values, [-1, 0, 1]) for values in _predictions(rows)]
    peer = partial(metrics.ConfusionMatrixDisplay.from_predictions, *data, colorbar=False)
    return drawn(partial(hpo.plot_confusion, *data), peer)


@row("plot_residuals", "PredictionErrorDisplay", "rows", 800, 120_000, bare=True)
def residuals(rows: int) -> Pair:
    data = _predictions(rows)
    peer = partial(metrics.PredictionErrorDisplay.from_predictions, *data, subsample=None)
    return drawn(partial(hpo.plot_residuals, *data), peer)


@row("plot_influence", "permutation_importance, barh", "rows", 400, 12_000, bare=True)
def influence(rows: int) -> Pair:
    model = XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1).fit(*inputs.classes(1000))
    X, y = inputs.classes(rows)

    def by_hand() -> None:
        drops = permutation_importance(model, X, y, random_state=0).importances_mean
        pyplot.barh([f"column {index}" for index in drops.argsort()], np.sort(drops))

    return drawn(partial(hpo.plot_influence, model, X, y), by_hand)


@row("threshold_table", "confusion_matrix_at_thresholds", "rows", 800, 600_000)
def thresholds(rows: int) -> Pair:
    y, predicted = _predictions(rows)
    y, chances = (y > 0).astype(int), expit(predicted)

    def recall() -> np.ndarray:
        _, _, missed, hits, at = metrics.confusion_matrix_at_thresholds(y, chances)
        return (hits / (hits + missed))[np.searchsorted(-at, -np.arange(1, 10) / 10, "right") - 1]

    return Pair(lambda: hpo.threshold_table(y, chances)["recall"], recall, same=np.asarray)
