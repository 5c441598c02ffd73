"""Generated tables, spaces and studies. Files are kept in the working directory."""

import math
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from xgboost import XGBClassifier

import hpo
from experiments.timings import with_pandas

SEED = 61
CATEGORIES = ["north", "south", "east", "west", "centre", "abroad"]
SPACE = {
    **{f"x{index}": hpo.Float(0, 1) for index in range(6)},
    "rate": hpo.Float(1e-4, 1, log=True),
    "depth": hpo.Integer(1, 12),
    "width": hpo.Integer(8, 512, log=True),
    "kind": ["a", "b", "c"],
}
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
}


def numbers(rows: int, columns: int = 11, seed: int = SEED) -> tuple[np.ndarray, np.ndarray]:
    """Features, and a noisy target with steps and an interaction."""
    rng = np.random.default_rng([seed, rows])
    X = rng.normal(size=(rows, columns))
    signal = X[:, 0] * X[:, 1] + 2 * np.sin(X[:, 2]) + (X[:, 3] > 0.5) + X[:, 4:8].sum(axis=1) / 2
    return X, signal + rng.normal(size=rows)


def classes(rows: int, columns: int = 11) -> tuple[np.ndarray, np.ndarray]:
    X, y = numbers(rows, columns)
    return X, (y > 0.3).astype(int)


def mixed(rows: int, columns: int = 18, seed: int = SEED) -> tuple[pd.DataFrame, np.ndarray]:
    """Floats, one of them with missing values, a fifth whole numbers and a fifth categories."""
    rng, fifth = np.random.default_rng([seed, rows, 1]), columns // 5
    X, y = numbers(rows, columns - 2 * fifth, seed)
    X[rng.random(rows) < 0.05, 5] = np.nan
    codes = rng.integers(len(CATEGORIES), size=(fifth, rows))
    frame = {f"x{index}": column for index, column in enumerate((100 * X).round(3).T)}
    frame |= {f"n{index}": rng.integers(0, 1000, rows) for index in range(fifth)}
    frame |= {
        f"c{i}": pd.Categorical.from_codes(own, sorted(CATEGORIES)) for i, own in enumerate(codes)
    }
    return pd.DataFrame(frame), y + codes[0] % 2 - 0.5


def export(rows: int, columns: int = 18, seed: int = SEED) -> pd.DataFrame:
    """As a database gives it: an identifier, a date, features and a target of yes and no."""
    X, y = mixed(rows, columns, seed)
    days = np.random.default_rng(seed).integers(0, 2000, rows).astype("timedelta64[D]")
    front = {"id": [f"C{index:07d}" for index in range(rows)]}
    front["date"] = np.datetime64("2020-01-01") + days
    table = pd.concat([pd.DataFrame(front), X], axis=1).assign(target=np.where(y > 0, "yes", "no"))
    return table.astype(dict.fromkeys(X.select_dtypes("category"), "str"))


def kept(name: str, write: Callable[[Path], Any]) -> Path:
    """The file of this name, which is written unless an earlier row has done so."""
    path, draft = Path(name), Path(f"draft-{name}")
    if not path.exists():
        write(draft)
        draft.rename(path)
    return path


def remembered(name: str, make: Callable[[], Any]) -> Any:
    path = kept(f"{name}.pkl", lambda path: path.write_bytes(pickle.dumps(make())))
    return pickle.loads(path.read_bytes())


def file_of(suffix: str, rows: int, columns: int = 18, seed: int = SEED) -> Path:
    name = f"table-{rows}-{columns}-{seed}.{suffix}"
    return kept(name, lambda path: WRITERS[suffix](export(rows, columns, seed), path))


def plain_booster(model: Any, X: pd.DataFrame, y: Any) -> XGBClassifier:
    """The booster inside the model, fitted again on the table as it is."""
    while not isinstance(model, XGBClassifier):
        model = model.estimator_
    return XGBClassifier(**model.get_params()).fit(X, y)


def finished_run() -> Path:
    """A run of `hpo tune` that chose one XGBoost model, with that model beside it."""

    def write(out: Path) -> None:
        options = "--model", "xgboost", "--n-trials", 8, "--seed", SEED, "--n-jobs", 1
        command = "-m", "hpo", "tune", file_of("csv", 800), "--target", "target", "--out", out
        arguments = map(str, (*command, *options))
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        table = with_pandas.read(file_of("csv", 800))
        rows = with_pandas.features(table), table["target"] == "yes"
        (out / "booster.pkl").write_bytes(
            pickle.dumps(plain_booster(hpo.load_model(out).estimator, *rows))
        )

    return kept("run", write)


def objective(params: dict[str, Any]) -> float:
    bowl = sum((params[f"x{index}"] - 0.3) ** 2 / (index + 1) for index in range(6))
    sizes = abs(params["depth"] - 5) / 10 + abs(math.log(params["width"] / 64)) / 10
    return bowl + sizes + (math.log10(params["rate"]) + 2) ** 2 / 4 + 0.2 * (params["kind"] != "b")


def distributions() -> dict[str, Any]:
    """`SPACE` in Optuna's terms."""
    kinds = {
        hpo.Float: optuna.distributions.FloatDistribution,
        hpo.Integer: optuna.distributions.IntDistribution,
    }
    return {
        name: optuna.distributions.CategoricalDistribution(values)
        if isinstance(values, list)
        else kinds[type(values)](values.low, values.high, log=values.log)
        for name, values in SPACE.items()
    }


def suggested(trial: optuna.Trial) -> float:
    params = {f"x{index}": trial.suggest_float(f"x{index}", 0, 1) for index in range(6)}
    params["rate"] = trial.suggest_float("rate", 1e-4, 1, log=True)
    params["depth"] = trial.suggest_int("depth", 1, 12)
    params["width"] = trial.suggest_int("width", 8, 512, log=True)
    return objective(params | {"kind": trial.suggest_categorical("kind", SPACE["kind"])})


def our_study(trials: int, **options: Any) -> hpo.Study:
    options = {"strategy": "random", "random_state": SEED, "verbose": 0} | options
    return hpo.minimize(objective, SPACE, n_trials=trials, **options)


def as_optuna(study: hpo.Study, **options: Any) -> optuna.Study:
    """A study with the same trials."""
    theirs, space = optuna.create_study(**options), distributions()
    theirs.add_trials(
        optuna.create_trial(params=trial.params, distributions=space, values=trial.values)
        for trial in study.trials
    )
    return theirs


def journal(path: Path) -> Any:
    """Optuna's fastest store."""
    files = optuna.storages.journal
    return files.JournalStorage(files.JournalFileBackend(str(path)))
