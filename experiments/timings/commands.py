"""Whole processes, imports included: a first result, and the `hpo` command."""

import pickle
import shutil
from functools import partial
from pathlib import Path
from uuid import uuid4

import optuna
import pandas as pd
from sklearn.metrics import log_loss

import hpo
from experiments.timings import inputs, with_pandas
from experiments.timings.inputs import SEED, file_of, finished_run
from experiments.timings.rows import Pair, row

READING = """
import pickle, sys
from pathlib import Path
from experiments.timings.with_pandas import features, read
table = read(Path(sys.argv[1]))
X, y = features(table), table["target"] == "yes"
"""
FLAML = """
from flaml import AutoML
model = AutoML(task="classification", metric="log_loss", n_jobs=1, seed=0, verbose=0)
model.fit(X, y.astype(int), time_budget=int(sys.argv[2]))
Path("scratch-flaml.pkl").write_bytes(pickle.dumps(model))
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
REPORT = """
import sys, numpy, optuna
from matplotlib import pyplot
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.visualization import matplotlib as plots
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay
study = optuna.load_study(study_name="a", storage=JournalStorage(JournalFileBackend(sys.argv[1])))
rows, names = numpy.load(sys.argv[2]), list(study.best_params)
for name in "optimization_history timeline intermediate_values param_importances".split():
    getattr(plots, f"plot_{name}")(study)
plots.plot_parallel_coordinate(study, names[:6])
for name in names[:4]:
    plots.plot_slice(study, [name])
ConfusionMatrixDisplay.from_predictions(rows["y"], rows["predicted"], colorbar=False)
RocCurveDisplay.from_predictions(rows["y"], rows["probabilities"][:, 1])
pyplot.subplots()[1].barh([f"column {i}" for i in range(15)], range(15))
with open("scratch.html", "wb") as page:
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(page, format="svg")
"""
COMPARE = """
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


@row("first result: SearchCV", "GridSearchCV", "rows", 150)
def first_search(_: int) -> Pair:
    grid = "SVC(), {'C': [0.1, 1, 10], 'gamma': [0.1, 1]}"
    ours = f"import hpo; search = hpo.SearchCV({grid}, strategy='grid')"
    theirs = f"from sklearn.model_selection import GridSearchCV; search = GridSearchCV({grid})"
    return Pair(["-c", GRID.format(ours)], ["-c", GRID.format(theirs)], same=float)


@row("hpo --help", "optuna --help", "", 1)
def helping(_: int) -> Pair:
    return Pair(["-m", "hpo", "--help"], ["-c", "from optuna.cli import main; main()", "--help"])


def tuning(seconds: int, rows: int) -> Pair:
    path, new, out = (
        file_of("csv", rows),
        inputs.export(20_000, seed=SEED + 1),
        f"scratch-{uuid4()}",
    )

    def loss(printed: str) -> float:
        if out in printed:
            return log_loss(new["target"], hpo.load_model(out).predict_proba(new))
        model = pickle.loads(Path("scratch-flaml.pkl").read_bytes())
        return log_loss(new["target"], model.predict_proba(with_pandas.features(new)))

    options = ["--target", "target", "--time-budget", seconds, "--seed", SEED, "--out", out]
    ours = ["-m", "hpo", "tune", path, *options]
    return Pair(ours, ["-c", READING + FLAML, path, seconds], loss=loss)


row("hpo tune, 10 s", "pandas, FLAML", "rows", 1000)(partial(tuning, 10))
row("hpo tune, 20 s", "pandas, FLAML", "rows", 50_000)(partial(tuning, 20))


@row("hpo predict", "pandas, pickle, xgboost", "rows", 100, 200_000, bare=True)
def predicting(rows: int) -> Pair:
    run, path = finished_run(), file_of("csv", rows, seed=SEED + 1)
    return Pair(
        ["-m", "hpo", "predict", run, path, "--out", "scratch.csv"],
        ["-c", READING + PREDICT, path, run / "booster.pkl"],
        same=lambda _: pd.read_csv("scratch.csv")["probability_yes"],
    )


@row("hpo report", "Optuna's and scikit-learn's same 12 plots", "trials", 20)
def reporting(trials: int) -> Pair:
    def write(path: Path) -> None:
        study = optuna.create_study(storage=inputs.journal(path), study_name="a")
        study.optimize(lambda trial: trial.report(1, 0) or inputs.suggested(trial), trials)

    run = shutil.copytree(finished_run(), f"scratch-{uuid4()}")
    theirs = ["-c", REPORT, inputs.kept("report.log", write), f"{run}/held_back.npz"]
    return Pair(["-m", "hpo", "report", run], theirs)


@row("hpo compare: 16 trials", "a loop over Optuna studies", "rows", 1000, 10_000)
def comparing(rows: int) -> Pair:
    path = file_of("csv", rows)
    space = inputs.kept("space.yaml", lambda path: path.write_text(COMPARED_SPACE))
    options = ["--strategies", "random,tpe", "--n-trials", 4, "--repeats", 2, "--seed", SEED]
    ours = ["-m", "hpo", "compare", path, "--target", "target", "--space", space, *options]
    return Pair(ours, ["-c", READING + COMPARE, path])
