"""Whole processes, imports included: a first result, and the `hpo` command."""

import shutil
from functools import partial
from pathlib import Path
from uuid import uuid4

import optuna
import pandas as pd

from experiments.timings import inputs, studies
from experiments.timings.inputs import SEED, file_of, finished_run
from experiments.timings.rows import Pair, row

READING = """
import pickle, sys
from pathlib import Path
from experiments.timings.with_pandas import features, read
table = read(Path(sys.argv[1]))
X, y = features(table), table["target"] == "yes"
"""
PREDICT = """
import numpy
chances = pickle.loads(Path(sys.argv[2]).read_bytes()).predict_proba(X)
table[["id"]].assign(
    prediction=numpy.array(["no", "yes"])[chances.argmax(axis=1)],
    probability_no=chances[:, 0].astype(float),
    probability_yes=chances[:, 1].astype(float),
).to_csv("scratch.csv", index=False)
"""
STUDY_PLOTS = """
import sys, numpy, optuna
from matplotlib import pyplot
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.visualization import matplotlib as plots
study = optuna.load_study(study_name="a", storage=JournalStorage(JournalFileBackend(sys.argv[1])))
names = list(study.best_params)
for name in "optimization_history timeline param_importances".split():
    getattr(plots, f"plot_{name}")(study)
plots.plot_parallel_coordinate(study, names[:6])
for name in names[:4]:
    plots.plot_slice(study, [name])
"""
MODEL_PLOTS = """
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay
rows = numpy.load(sys.argv[2])
plots.plot_intermediate_values(study)
ConfusionMatrixDisplay.from_predictions(rows["y"], rows["predicted"], colorbar=False)
RocCurveDisplay.from_predictions(rows["y"], rows["probabilities"][:, 1])
pyplot.subplots()[1].barh([f"column {i}" for i in range(15)], range(15))
"""
SAVE_PLOTS = """
with open("scratch.html", "wb") as page:
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(page, format="svg")
"""
OBJECTIVE = """
import optuna
from sklearn.model_selection import cross_val_score
from xgboost import XGBClassifier
optuna.logging.set_verbosity("ERROR")
def objective(trial):
    depth, rate = trial.suggest_int("max_depth", 2, 4), trial.suggest_float("rate", 0.1, 0.3)
    model = XGBClassifier(
        n_estimators=20, max_depth=depth, learning_rate=rate, enable_categorical=True, n_jobs=1
    )
    return cross_val_score(model, X, y, scoring="neg_log_loss").mean()
"""
TUNE = """
study = optuna.create_study(direction="maximize")
study.optimize(objective, n_trials=4)
model = XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1).fit(X, y)
Path("scratch.pkl").write_bytes(pickle.dumps(model))
"""
COMPARE = """
for seed in range(2):
    for sampler in optuna.samplers.RandomSampler, optuna.samplers.TPESampler:
        study = optuna.create_study(sampler=sampler(seed=seed), direction="maximize")
        study.optimize(objective, n_trials=4)
"""
COMPARED_SPACE = """
hyperparameters:
- {name: max_depth, type: uniform_int, lower: 2, upper: 4, log: false}
- {name: learning_rate, type: uniform_float, lower: 0.1, upper: 0.3, log: false}
- {name: n_estimators, type: constant, value: 20}
"""
MINIMIZE = """
import hpo
objective = lambda p: (p["x"] - 2) ** 2 + (p["y"] + 1) ** 2
space = dict.fromkeys("xy", hpo.Float(-5, 5))
print(hpo.minimize(objective, space, strategy={!r}, n_trials={}, random_state=0).best.value)
"""
OPTIMIZE = """
import optuna
objective = lambda t: (t.suggest_float("x", -5, 5) - 2) ** 2 + (t.suggest_float("y", -5, 5) + 1) ** 2
study = optuna.create_study(sampler=optuna.samplers.{}(seed=0))
study.optimize(objective, {})
print(study.best_value)
"""  # noqa: E501
OPTUNA_COMMAND = "from optuna.cli import main; raise SystemExit(main())"
GRID = """
from sklearn.datasets import load_iris
from sklearn.svm import SVC
{}
print(search.fit(*load_iris(return_X_y=True)).best_score_)
"""


@row("import hpo", "import optuna", "", 1)
def importing(_: int) -> Pair:
    return Pair(["-c", "import hpo"], ["-c", "import optuna"])


def first_study(strategy: str, sampler: str, trials: int) -> Pair:
    ours, theirs = MINIMIZE.format(strategy, trials), OPTIMIZE.format(sampler, trials)
    return Pair(["-c", ours], ["-c", theirs], loss=float)


for _strategy, _sampler in (("surrogate", "TPESampler"), ("random", "RandomSampler")):
    row(f"first result: minimize, {_strategy}", f"Optuna {_sampler}", "trials", 30)(
        partial(first_study, _strategy, _sampler)
    )


@row("first result: OptunaSampler", "Optuna TPESampler", "trials", 30)
def first_sampler(trials: int) -> Pair:
    theirs = OPTIMIZE.format("TPESampler", trials)
    ours = theirs.replace("optuna.samplers.TPESampler(seed", "hpo.OptunaSampler(random_state")
    return Pair(["-c", "import hpo" + ours], ["-c", theirs], loss=float)


def first_search(options: str, _: int) -> Pair:
    grid = "SVC(), {'C': [0.1, 1, 10], 'gamma': [0.1, 1]}"
    ours = f"import hpo; search = hpo.SearchCV({grid}, strategy='grid', {options})"
    theirs = f"from sklearn.model_selection import GridSearchCV; search = GridSearchCV({grid})"
    return Pair(["-c", GRID.format(ours)], ["-c", GRID.format(theirs)], same=float)


row("first result: SearchCV", "GridSearchCV", "rows", 150)(partial(first_search, ""))
row("first result: SearchCV, n_jobs=1", "GridSearchCV", "rows", 150)(
    partial(first_search, "n_jobs=1")
)


@row("hpo --help", "optuna --help", "", 1)
def helping(_: int) -> Pair:
    return Pair(["-m", "hpo", "--help"], ["-c", OPTUNA_COMMAND, "--help"])


def _space() -> Path:
    return inputs.kept("space.yaml", lambda path: path.write_text(COMPARED_SPACE))


@row("hpo tune: 4 trials", "a script with Optuna, no check or report", "rows", 800, 30_000)
def tuning(rows: int) -> Pair:
    """Its few, quick trials leave the fixed costs."""
    path = file_of("csv", rows)
    options = ["--model", "xgboost", "--space", _space(), "--n-trials", 4, "--seed", SEED]
    ours = ["-m", "hpo", "tune", path, "--target", "target", "--out", f"scratch-{uuid4()}"]
    return Pair([*ours, *options], ["-c", READING + OBJECTIVE + TUNE, path])


@row("hpo predict", "pandas, pickle, xgboost", "rows", 70, 120_000, bare=True)
def predicting(rows: int) -> Pair:
    run, path = finished_run(), file_of("csv", rows, seed=SEED + 1)
    return Pair(
        ["-m", "hpo", "predict", run, path, "--out", "scratch.csv"],
        ["-c", READING + PREDICT, path, run / "booster.pkl"],
        same=lambda _: pd.read_csv("scratch.csv")["probability_yes"],
    )


@row("hpo report", "Optuna's and scikit-learn's same 12 plots", "trials", 8)
def reporting(trials: int) -> Pair:
    def write(path: Path) -> None:
        study = optuna.create_study(storage=inputs.journal(path), study_name="a")
        study.optimize(lambda trial: trial.report(1, 0) or inputs.suggested(trial), trials)

    run = shutil.copytree(finished_run(), f"scratch-{uuid4()}")
    script = STUDY_PLOTS + MODEL_PLOTS + SAVE_PLOTS
    theirs = ["-c", script, inputs.kept("report.log", write), f"{run}/held_back.npz"]
    return Pair(["-m", "hpo", "report", run], theirs)


@row("hpo report of a store", "Optuna's same 8 plots", "trials", 4000)
def reporting_a_study(trials: int) -> Pair:
    ours, theirs = studies.stores(trials)
    command = ["-m", "hpo", "report", ours, "--out", "scratch.html"]
    return Pair(command, ["-c", STUDY_PLOTS + SAVE_PLOTS, theirs])


@row("hpo studies", "optuna studies, journal file", "trials", 80, 4000)
def listing(trials: int) -> Pair:
    ours, theirs = studies.stores(trials)
    options = ["studies", "--storage", theirs, "--storage-class", "JournalFileBackend"]
    return Pair(["-m", "hpo", "studies", ours], ["-c", OPTUNA_COMMAND, *options])


@row("hpo compare: 16 trials", "a loop over Optuna studies", "rows", 800)
def comparing(rows: int) -> Pair:
    path = file_of("csv", rows)
    options = ["--strategies", "random,tpe", "--n-trials", 4, "--repeats", 2, "--seed", SEED]
    ours = ["-m", "hpo", "compare", path, "--target", "target", "--space", _space(), *options]
    return Pair(ours, ["-c", READING + OBJECTIVE + COMPARE, path])
